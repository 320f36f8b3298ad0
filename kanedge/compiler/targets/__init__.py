"""A graph as the ONNX that each back end runs fastest."""

from collections.abc import Sequence

from kanedge.compiler.targets.base import Target
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeTarget
from kanedge.compiler.targets.tensorrt import TensorRTTarget
from kanedge.errors import InputError

PLATFORMS = ("cpu", *(f"jetson-orin{s}" for s in ("", "-nano", "-nx", "-agx")), "rtx", "all")
INT8_TARGETS = (OnnxRuntimeTarget("int8"), TensorRTTarget("int8"))


def targets_for(platform: str, int8: bool, fp16: bool) -> tuple[list[Target], Target]:
    """A bundle's targets, and the one that is its model.onnx. The first is the CPU fallback."""
    if platform not in PLATFORMS:
        raise InputError(f"no target '{platform}'. Choose from: {', '.join(PLATFORMS)}")
    if int8 and fp16:
        raise InputError("give --int8 or --fp16. An INT8 bundle for a GPU holds an FP16 graph too.")
    if fp16 and platform == "cpu":
        raise InputError("FP16 is for GPUs. Add --target jetson-orin or --target rtx.")
    first: Sequence[Target] = INT8_TARGETS if int8 else [OnnxRuntimeTarget("fp32")]
    targets = [first[0]] if platform == "cpu" else [*first, TensorRTTarget("fp16")]
    return targets, targets[0 if platform in ("cpu", "all") and not fp16 else 1]
