"""Mixed precision, where the processor computes in bfloat16 rather than emulating it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class _FloatDepthwise(TorchFunctionMode):
    """On a CPU, a depthwise convolution's gradient takes up to ten times as long in bfloat16."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is not torch.conv2d or args[1].shape[1] > 1 or not args[0].is_cpu:
            return func(*args, **kwargs or {})
        with torch.autocast("cpu", enabled=False):
            return func(args[0].float(), *args[1:], **kwargs or {}).to(args[0].dtype)


def autocast(device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def in_mixed_precision(network: nn.Module, inputs: Any) -> Tensor:
    """The network's output, as float32."""
    weights = list(network.parameters())
    if any(weight.dim() == 5 for weight in weights):  # 3D networks have diverged in bfloat16.
        return network(inputs)
    with autocast(weights[0].device), _FloatDepthwise():
        return network(inputs).float()
