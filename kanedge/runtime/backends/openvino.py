"""OpenVINO on the CPU."""

import os
import threading
from functools import partial
from itertools import count
from typing import Any

import openvino

from kanedge.arrays import Array, Rgb
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.forks import FORK_GUARD
from kanedge.runtime.pixels import with_alpha


def request(model: Any, threads: int, **settings: str) -> Any:
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(threads), **settings}
    # Pinned threads of two processes would all land on the first cores.
    settings["ENABLE_CPU_PINNING"] = "NO"
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


class _Engine:
    """A compiled graph, which runs one input at a time."""

    def __init__(self, graph: bytes, threads: int) -> None:
        # Left to itself it runs float layers in bfloat16, which is not what the gate checked.
        self.request = request(
            openvino.Core().read_model(graph), threads, INFERENCE_PRECISION_HINT="f32"
        )
        self._pixels, self.lock = self.request.get_input_tensor().data[0], threading.Lock()
        FORK_GUARD.keep_in_child(self)

    def logits(self, pixels: Rgb) -> Array:
        with self.lock:
            with_alpha(pixels, self._pixels)
            return self.request.infer()[0][0]


class OpenVinoBackend(Backend):
    """Callers that overlap get an engine each, as far as there are cores for them."""

    name = "openvino"

    def __init__(self, graph: bytes, threads: int) -> None:
        self._new_engine = partial(_Engine, graph, threads)
        with FORK_GUARD:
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
        with FORK_GUARD:
            return self._idle_engine().logits(pixels)
