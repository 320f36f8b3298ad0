"""OpenVINO on the CPU."""

import threading
from typing import Any

import openvino

from kanedge.arrays import Array, Rgb
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.pixels import with_alpha


def request(model: Any, threads: int, **settings: str) -> Any:
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": str(threads), **settings}
    # Pinned threads of two processes would all land on the first cores.
    settings["ENABLE_CPU_PINNING"] = "NO"
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


class OpenVinoBackend(Backend):
    name = "openvino"

    def __init__(self, graph: bytes, threads: int) -> None:
        # Left to itself it runs float layers in bfloat16, which is not what the gate checked.
        self._request = request(
            openvino.Core().read_model(graph), threads, INFERENCE_PRECISION_HINT="f32"
        )
        self._pixels = self._request.get_input_tensor().data[0]
        self._lock = threading.Lock()

    def logits(self, pixels: Rgb) -> Array:
        with self._lock:
            with_alpha(pixels, self._pixels)
            return self._request.infer()[0][0]
