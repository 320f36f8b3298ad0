"""TensorRT on an NVIDIA GPU. An engine is built on first use, and cached."""

import hashlib
import logging
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Mask, Rgb
from kanedge.progress import say
from kanedge.runtime.backends import cuda, engine_cache, tensorrt_builder
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.backends.cuda import CudaStream, GpuError, gpu, out_of_memory
from kanedge.runtime.backends.tensorrt_builder import RTX, PlanBuilder, failure, library, logger
from kanedge.runtime.pixels import with_alpha

_MOST_WORKSPACE, _LEAST_FREE = 2 << 30, 128 << 20  # bytes
_TYPES = {"FLOAT": np.float32, "HALF": np.float16, "UINT8": np.uint8}


def setting() -> tuple[str, str, str]:
    """What an engine is valid for: TensorRT's kind and version, and the GPU with its driver."""
    identity, trt = gpu().identity, library()
    return trt.__name__, trt.__version__, identity


class _Loaded:
    """All that an engine holds on the GPU. Use it with the GPU's context current."""

    def __init__(self) -> None:
        self._held: list[Any] = []
        self.stream: CudaStream | None = None

    def hold(self, made: Any, what: str) -> Any:
        if made is None:
            raise failure(what)
        self._held.append(made)
        return made

    def enqueue(self, stream: int) -> bool:
        return self._held[-1].execute_async_v3(stream)

    def close(self) -> None:
        with suppress(GpuError), gpu().current():
            if self.stream:
                self.stream.close()
            while self._held:  # Each must go before the one that made it.
                self._held.pop()


class Session:
    """Runs an ONNX graph of fixed shapes that has one input. Threads take turns."""

    def __init__(self, graph: bytes, label: str, fresh: bool = False) -> None:
        """`fresh` builds and tunes it again, whatever is cached."""
        self._gpu, self._trt = gpu(), library()
        self._setting = setting()
        self._path = partial(
            engine_cache.path_for, key=(hashlib.sha256(graph).hexdigest(), self._setting)
        )
        self._cached: Callable[[Path], bytes | None] = (
            (lambda _: None) if fresh else engine_cache.read
        )
        self._lock, self._loaded = threading.Lock(), _Loaded()
        close = weakref.finalize(self, self._loaded.close)
        try:
            with self._gpu.current():
                self._start(self._engine(graph, label, fresh))
        except BaseException:
            close()  # Whatever is tried next needs the memory.
            raise

    def _built(self, graph: bytes, label: str) -> bytes:
        say(f"Building the {label} engine for {self._gpu.name}. It can take minutes, once.")
        timings = engine_cache.path_for("timings", self._setting)
        builder = PlanBuilder(self._trt, graph)
        # A Jetson's GPU shares its memory with the builder itself.
        builder.for_this_gpu(
            min(self._gpu.free_bytes() // 2, _MOST_WORKSPACE), self._cached(timings)
        )
        engine_cache.write(self._path("plan"), plan := builder.build())
        if timed := builder.timings():
            engine_cache.write(timings, timed)
        return plan

    def _engine(self, graph: bytes, label: str, fresh: bool) -> Any:
        if self._gpu.free_bytes() < _LEAST_FREE:
            raise out_of_memory()
        runtime = self._loaded.hold(self._trt.Runtime(logger(self._trt)), "start")
        path = self._path("plan")
        seen = engine_cache.read(path)
        if seen and not fresh:
            if (engine := runtime.deserialize_cuda_engine(seen)) is not None:
                return self._loaded.hold(engine, "load the engine")
            if str(error := failure("load the engine")) == str(out_of_memory()):
                raise error
        with engine_cache.locked():
            plan = engine_cache.read(path)  # Another process may have built it meanwhile.
            if plan is None or plan == seen:
                if path.exists() and not fresh:
                    logging.getLogger("kanedge").warning(
                        "%s is damaged. Building it again, as would: kanedge build --fresh",
                        path,
                    )
                plan = self._built(graph, label)
        return self._loaded.hold(runtime.deserialize_cuda_engine(plan), "load the engine")

    def _start(self, engine: Any) -> None:
        hold, kernels, options = self._loaded.hold, None, []
        if self._trt.__name__ == RTX:  # It compiles its kernels now, and they have a cache too.
            options.append(hold(engine.create_runtime_config(), "configure the engine"))
            kernels = hold(options[0].create_runtime_cache(), "make a kernel cache")
            if (stored := self._cached(self._path("kernels"))) and not kernels.deserialize(stored):
                stored = None
            options[0].set_runtime_cache(kernels)
        context = hold(engine.create_execution_context(*options), "start the engine")

        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        (self._given,) = (
            n for n in names if engine.get_tensor_mode(n) == self._trt.TensorIOMode.INPUT
        )
        tensors = {
            n: (tuple(engine.get_tensor_shape(n)), _TYPES[engine.get_tensor_dtype(n).name])
            for n in names
        }
        self._stream = self._loaded.stream = stream = CudaStream(tensors, self._given)
        bound = all(context.set_tensor_address(name, int(stream.device[name])) for name in names)
        # The first run does set-up work that must not be captured.
        if not bound or not stream.run(self._loaded.enqueue):
            raise failure("run the engine")
        stream.record(self._loaded.enqueue)
        if kernels is not None and not stored:
            with engine_cache.locked():
                engine_cache.write(self._path("kernels"), bytes(kernels.serialize()))

    @property
    def replays(self) -> bool:
        return self._stream.replays

    def run(self, fill: Callable[[Array], object]) -> dict[str, Array]:
        """`fill` writes the input into a pinned buffer. The outputs are the caller's own."""
        with self._lock, self._gpu.current():
            fill(self._stream.host[self._given])
            if not self._stream.run(self._loaded.enqueue):
                raise failure("run the engine")
            return {n: np.array(a) for n, a in self._stream.host.items() if n != self._given}


class TensorRTBackend(Backend):
    def __init__(self, graph: bytes, name: str, fresh: bool = False) -> None:
        self.name, self.session = name, Session(graph, name, fresh)

    @staticmethod
    def is_expected() -> bool:
        """Whether this machine looks set up for it, without starting the GPU."""
        return bool(tensorrt_builder.installed() and (find_spec("pycuda") or cuda.has_driver()))

    @staticmethod
    def require() -> None:
        """Raises `GpuError`, with the remedy, unless it can run."""
        gpu()
        library()

    def segment(self, pixels: Rgb) -> tuple[Array, Mask | None]:
        outputs = self.session.run(lambda rgba: with_alpha(pixels, rgba[0]))
        return outputs["logits"][0], outputs["mask"][0] if "mask" in outputs else None

    def logits(self, pixels: Rgb) -> Array:
        return self.segment(pixels)[0]
