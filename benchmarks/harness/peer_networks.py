"""Other projects' segmentation networks, untrained. Each takes the number of output planes.

They are installed only for `benchmarks/peers.py`, whose help says how. None downloads anything.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from types import ModuleType

from torch import Tensor, nn

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0", YOLO_CONFIG_DIR=tempfile.gettempdir())
# torchvision's compiled operators do not load beside a CPU-only torch, and none is needed here.
sys.modules["torchvision._meta_registrations"] = ModuleType("unused")


class _Yolo(nn.Module):
    """Logits at 1/8 of the input. Its own export goes on to enlarge them and pick each class."""

    def __init__(self, planes: int, own_export: bool = False) -> None:
        from ultralytics.nn.tasks import SemanticSegmentationModel

        super().__init__()
        self.model = SemanticSegmentationModel("yolo26n-sem.yaml", nc=planes, verbose=False)
        head = self.model.model[-1]
        head.aux_head, head.export, head.format = None, own_export, "onnx"

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)


class _LrAspp(nn.Module):
    """Logits at 1/8 of the input, which `class_mask` enlarges faster than its own last step."""

    def __init__(self, planes: int) -> None:
        from torchvision.models.segmentation import lraspp_mobilenet_v3_large

        super().__init__()
        self.model = lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=planes)
        for layer in self.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 0.1  # At its own 0.01, a short run ends before they have settled.

    def forward(self, x: Tensor) -> Tensor:
        return self.model.classifier(self.model.backbone(x))


def _unet(planes: int) -> nn.Module:
    from segmentation_models_pytorch import Unet

    return Unet("mobilenet_v2", encoder_weights=None, classes=planes)


def two_convolutions(planes: int) -> nn.Module:
    """Stands in for them all where only the benchmark itself is being checked."""
    return nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.ReLU(), nn.Conv2d(8, planes, 1))


PEERS: dict[str, Callable[[int], nn.Module]] = {
    "YOLO26n-sem": _Yolo,
    "LR-ASPP": _LrAspp,
    "smp U-Net": _unet,
}
AS_EXPORTED = {"YOLO26n-sem as exported": partial(_Yolo, own_export=True)}
"""Timed too, since this is the graph that its users get."""
