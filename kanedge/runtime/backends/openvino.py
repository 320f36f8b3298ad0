"""OpenVINO on the CPU."""

import ctypes
import os
import threading
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakSet

import openvino

from kanedge.arrays import Array, Rgb
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.pixels import with_alpha


def request(model: Any, threads: int, **settings: str) -> Any:
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(threads), **settings}
    # Pinned threads of two processes would all land on the first cores.
    settings["ENABLE_CPU_PINNING"] = "NO"
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


class _Engine:
    """A compiled graph, which runs one input at a time."""

    def __init__(self, graph: bytes, threads: int) -> None:
        with _COMPILING:
            # Left to itself it runs float layers in bfloat16, which is not what the gate checked.
            self.request = request(
                openvino.Core().read_model(graph), threads, INFERENCE_PRECISION_HINT="f32"
            )
            self._pixels, self.lock = self.request.get_input_tensor().data[0], threading.Lock()
            _ENGINES.add(self)

    def logits(self, pixels: Rgb) -> Array:
        with self.lock:
            with_alpha(pixels, self._pixels)
            return self.request.infer()[0][0]


_COMPILING = threading.Lock()
_ENGINES: WeakSet[_Engine] = WeakSet()
_paused: list[_Engine] = []


def _pause() -> None:
    """A fork waits for every engine, or its child would inherit locks that nobody releases."""
    _COMPILING.acquire()
    for engine in list(_ENGINES):
        engine.lock.acquire()
        _paused.append(engine)


def _resume() -> None:
    while _paused:
        _paused.pop().lock.release()
    _COMPILING.release()


def _resume_in_child() -> None:
    """Freeing an engine waits for its threads, which the child lacks. So it is never freed."""
    for engine in _paused:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine.request))
    _resume()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume_in_child)


class OpenVinoBackend(Backend):
    """Callers that overlap get an engine each, as far as there are cores for them."""

    name = "openvino"

    def __init__(self, graph: bytes, threads: int) -> None:
        self._new_engine = partial(_Engine, graph, threads)
        self._engines, self._growing = [self._new_engine()], threading.Lock()
        self._most = (os.cpu_count() or 1) // threads
        self._turns = count()

    def _idle_engine(self) -> _Engine:
        if idle := [engine for engine in self._engines if not engine.lock.locked()]:
            return idle[0]
        if len(self._engines) < self._most and self._growing.acquire(False):
            try:
                self._engines.append(self._new_engine())
            finally:
                self._growing.release()
        return self._engines[next(self._turns) % len(self._engines)]

    def logits(self, pixels: Rgb) -> Array:
        return self._idle_engine().logits(pixels)
