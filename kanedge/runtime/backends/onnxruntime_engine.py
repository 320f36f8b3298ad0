"""onnxruntime on the CPU."""

import cv2
import onnxruntime

from kanedge.arrays import Array, Rgb


def session(graph: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        # It would quantize, unchecked, the very layers that the gate kept in float.
        disabled_optimizers=["WeightBiasQuantization"],
    )


class Engine:
    name = "onnxruntime"

    def __init__(self, graph: bytes, threads: int) -> None:
        self._session = session(graph, threads)

    def logits(self, pixels: Rgb) -> Array:
        rgba = cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
        return self._session.run(None, {"pixels": rgba[None]})[0][0]
