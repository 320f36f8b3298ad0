"""The target for NVIDIA GPUs."""

from collections.abc import Sequence

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.tensorrt.emitter import Fp16Emitter, TensorRTEmitter, beyond_fp16
from kanedge.compiler.targets.tensorrt.symmetric import symmetric
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.backends.onnxruntime import OnnxRuntimeBackend


class TensorRTTarget(Target):
    backend, emitter = "tensorrt", TensorRTEmitter
    device, qualifier, uses_tables = "gpu", " for GPUs", False
    min_tolerance = 1e-2  # A GPU may add in FP16 or TF32, where onnxruntime adds in FP32.

    @property
    def name(self) -> str:
        return f"{self.backend}-{self.precision}"

    def legalize(self, graph: g.Graph, histograms: dict[str, Histogram], loss: float) -> g.Graph:
        return symmetric(graph, histograms, loss)

    def emit(self, graph: g.Graph, samples: Sequence[Rgb] = ()) -> tuple[bytes, list[str]]:
        if self.precision != "fp16":
            return super().emit(graph)
        wide = beyond_fp16(graph, samples)
        notes = [f"beyond FP16's range, so in FP32: {', '.join(sorted(wide))}"] if wide else []
        return Fp16Emitter(graph, wide).onnx(), notes

    def load(self, onnx: bytes, threads: int) -> Backend:
        """On onnxruntime, with no fusion of Q and DQ, so that exporting needs no GPU."""
        return OnnxRuntimeBackend(onnx, threads, fuse_qdq=False)
