"""onnxruntime on the CPU."""

# ruff: noqa: E402
from kanedge.runtime.backends.offline_cores import require_safe_import

require_safe_import()  # The import below could otherwise end the process.

import onnxruntime

from kanedge.arrays import Array, Mask, Rgb
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.forks import FORK_GUARD
from kanedge.runtime.pixels import with_alpha


def session(graph: bytes, threads: int, fuse_qdq: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    if not fuse_qdq:
        options.add_session_config_entry("session.disable_quant_qdq", "1")
    return onnxruntime.InferenceSession(
        graph,
        options,
        providers=["CPUExecutionProvider"],
        # It would quantize, unchecked, the very layers that the gate kept in float.
        disabled_optimizers=["WeightBiasQuantization"],
    )


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"

    def __init__(self, graph: bytes, threads: int, fuse_qdq: bool = True) -> None:
        with FORK_GUARD:
            self._session = session(graph, threads, fuse_qdq)
            FORK_GUARD.keep_in_child(self._session)

    def segment(self, pixels: Rgb) -> tuple[Array, Mask | None]:
        with FORK_GUARD:
            logits, *mask = self._session.run(None, {"pixels": with_alpha(pixels)[None]})
        return logits[0], mask[0][0] if mask else None

    def logits(self, pixels: Rgb) -> Array:
        return self.segment(pixels)[0]
