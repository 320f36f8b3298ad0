"""A stand-in for pycuda, CUDA's bindings and TensorRT, which computes with onnxruntime.

It covers our own logic, and shows nothing about a real GPU. It is strict where they are: about the
thread's context, about work that is only queued until the stream is waited for, and about capture.
The JetPack rehearsal imports it before kanedge is installed.
"""

import itertools
import sys
import threading
from enum import Enum
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np

Mode, Type = Enum("Mode", "INPUT OUTPUT"), Enum("Type", "FLOAT HALF UINT8")
_TYPES = {"float": (Type.FLOAT, "f4"), "float16": (Type.HALF, "f2"), "uint8": (Type.UINT8, "u1")}
_thread = threading.local()
state = SimpleNamespace()


def _in_context():
    assert getattr(_thread, "depth", 0), "this thread has no CUDA context"


class Error(Exception):
    pass


class NoMemory(Error):
    pass


class Context:
    def push(self):
        _thread.depth = getattr(_thread, "depth", 0) + 1

    @staticmethod
    def pop():
        _thread.depth -= 1


class Stream:
    def __init__(self, flags):
        _in_context()
        self.handle, self.queued = id(self), []
        state.queues[self.handle] = self.queued

    def synchronize(self):
        _in_context()
        while self.queued:
            self.queued.pop(0)()


class Allocation:
    def __init__(self, size):
        _in_context()
        self._memory = state.memory
        self._memory[id(self)] = np.zeros(size, np.uint8)

    def __int__(self):
        return id(self)

    def __del__(self):
        del self._memory[id(self)]


def _queue(handle, step):
    _in_context()
    state.captures.get(handle, state.queues[handle]).append(step)


def _copy(to, source, stream):
    def flat(place):
        return (
            place.reshape(-1).view("u1")
            if isinstance(place, np.ndarray)
            else state.memory[int(place)]
        )

    to, source = flat(to), flat(source)
    _queue(stream.handle, lambda: np.copyto(to, source))


def _device(index):
    return SimpleNamespace(
        name=lambda: state.gpu,
        compute_capability=lambda: (8, 7),
        get_attribute=lambda name: getattr(state, name),
        retain_primary_context=Context,
    )


def _launch(graph, handle):
    state.replays += 1
    state.queues[handle].extend(graph)
    return (0,)


def _end_capture(handle):
    steps = state.captures.pop(handle)
    return (0, steps) if state.capturable else (901, None)


class ILogger:
    INTERNAL_ERROR, ERROR = 0, 1


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse(self, graph):
        self._network.graph = graph
        return True


class IBuilderConfig:
    def set_memory_pool_limit(self, pool, size):
        assert size > 0

    def set_compute_capability(self, capability, index):
        assert index < self.num_compute_capabilities

    def create_timing_cache(self, stored):
        state.timings_given.append(stored)
        return SimpleNamespace(serialize=lambda: stored + b"timed")

    def set_timing_cache(self, cache, ignore_mismatch):
        self._timings = cache

    def get_timing_cache(self):
        return self._timings


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        return SimpleNamespace()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        _in_context()
        state.builds += 1
        config.progress_monitor.phase_start("[/build]", None, 1)
        if complaint := state.during_build():
            return self._logger.log(ILogger.ERROR, complaint)
        assert config.progress_monitor.step_complete("[/build]", 0)
        config.progress_monitor.phase_finish("[/build]")
        return network.graph


class Runtime:
    def __init__(self, logger):
        pass

    def deserialize_cuda_engine(self, plan):
        _in_context()
        return ICudaEngine(plan)


class IRuntimeCache:
    def deserialize(self, stored):
        state.timings_given.append(stored)
        return True

    def serialize(self):
        return b"timed"


class IRuntimeConfig:
    def create_runtime_cache(self):
        return IRuntimeCache()

    def set_runtime_cache(self, cache):
        return True


class ICudaEngine:
    def __init__(self, plan):
        from kanedge.runtime.backends.onnxruntime import session

        self._session, self._int8 = session(plan, 1, fuse_qdq=False), b"QuantizeLinear" in plan
        self._tensors = {
            t.name: t for t in self._session.get_inputs() + self._session.get_outputs()
        }

    @property
    def num_io_tensors(self):
        return len(self._tensors)

    def get_tensor_name(self, index):
        return list(self._tensors)[index]

    def get_tensor_mode(self, name):
        return Mode.INPUT if name == self.get_tensor_name(0) else Mode.OUTPUT

    def get_tensor_shape(self, name):
        return self._tensors[name].shape

    def get_tensor_dtype(self, name):
        return _TYPES[self._tensors[name].type[7:-1]][0]

    def create_runtime_config(self):
        return IRuntimeConfig()

    def create_execution_context(self, config=None):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._bound = engine, {}

    def set_tensor_address(self, name, address):
        tensor = self._engine._tensors[name]
        self._bound[name] = (
            state.memory[address].view(_TYPES[tensor.type[7:-1]][1]).reshape(tensor.shape)
        )
        return True

    def _compute(self):
        given, *names = self._engine._tensors
        outputs = self._engine._session.run(names, {given: self._bound[given]})
        precision = "int8" if self._engine._int8 else "fp16"
        state.clock += state.seconds[precision]
        for name, value in zip(names, outputs, strict=True):
            self._bound[name][:] = state.spoil(precision, name, value)

    def execute_async_v3(self, handle):
        _queue(handle, self._compute)
        return True


TENSORRT_CLASSES = [
    OnnxParser,
    IBuilderConfig,
    Builder,
    Runtime,
    IRuntimeCache,
    IRuntimeConfig,
    ICudaEngine,
    IExecutionContext,
]
TENSORRT = {kind.__name__: kind for kind in [*TENSORRT_CLASSES, ILogger]} | {
    "IProgressMonitor": object,
    "NetworkDefinitionCreationFlag": SimpleNamespace(STRONGLY_TYPED=1),
    "MemoryPoolType": SimpleNamespace(WORKSPACE=0),
    "ComputeCapability": SimpleNamespace(CURRENT=1),
    "TensorIOMode": Mode,
}
BINDINGS = {
    "CUstreamCaptureMode": SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
    "cuStreamBeginCapture": lambda handle, mode: (len(state.captures.setdefault(handle, [])),),
    "cuStreamEndCapture": _end_capture,
    "cuGraphInstantiate": lambda graph, flags: (0, graph),
    "cuGraphLaunch": _launch,
    "cuGraphDestroy": lambda graph: (0,),
    "cuGraphExecDestroy": lambda graph: (0,),
}
PYCUDA = {
    "Error": Error,
    "MemoryError": NoMemory,
    "Context": Context,
    "Stream": Stream,
    "Device": _device,
    "device_attribute": SimpleNamespace(
        MULTIPROCESSOR_COUNT="multiprocessors", INTEGRATED="integrated"
    ),
    "init": lambda: None,
    "get_driver_version": lambda: 12060,
    "mem_get_info": lambda: (state.free, 8 << 30),
    "mem_alloc": Allocation,
    "pagelocked_zeros": np.zeros,
    "memcpy_htod_async": _copy,
    "memcpy_dtoh_async": _copy,
}


def _module(name, **members):
    module = ModuleType(name)
    module.__dict__.update(members, __spec__=ModuleSpec(name, None))
    return module


def reset():
    vars(state).update(
        gpu="Orin",
        multiprocessors=8,
        integrated=0,
        free=4 << 30,
        capturable=True,
        builds=0,
        replays=0,
        memory={},
        queues={},
        captures={},
        timings_given=[],
        during_build=lambda: None,
        spoil=lambda precision, name, value: value,
        clock=0.0,
        seconds={"int8": 0.25, "fp16": 0.5},
    )


reset()


def install(monkeypatch, library="tensorrt"):
    from kanedge.runtime import timing
    from kanedge.runtime.backends import cuda

    reset()
    # Engines take the time that a test gives them, and all else a quarter of a second.
    ticks = itertools.count(step=0.25)
    monkeypatch.setattr(timing, "perf_counter", lambda: state.clock + next(ticks))
    state.library = _module(library, __version__="10.3.0", **TENSORRT)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.setitem(sys.modules, library, state.library)
    monkeypatch.setitem(sys.modules, "pycuda", _module("pycuda", driver=SimpleNamespace(**PYCUDA)))
    monkeypatch.setattr(cuda, "has_driver", lambda: True)
    monkeypatch.setattr(cuda, "graph_bindings", lambda: SimpleNamespace(**BINDINGS))
    cuda.gpu.cache_clear()
    return state
