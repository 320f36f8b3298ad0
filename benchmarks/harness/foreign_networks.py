"""Other people's networks, and small segmentation networks on other people's KAN layers.

Each builder imports its own project, which must be on PYTHONPATH. None of them is a dependency.
"""

import sys
from types import ModuleType

import torch
from torch import nn
from torch.nn import functional as F

from tests.compiler.kan_styles import OnTokens

CLASSES = ("background", "leaf", "lesion")
# torchvision's registrations fail beside a CPU build of torch, and no network here needs them.
sys.modules["torchvision._meta_registrations"] = ModuleType("_meta_registrations")


def _down(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())


class SmallUNet(nn.Module):
    """Three KAN layers, `kan(inputs, outputs)`, at a quarter and an eighth of the image's size."""

    def __init__(self, kan, width=32):
        super().__init__()

        def block(inputs, outputs):
            return nn.Sequential(nn.BatchNorm2d(inputs), kan(inputs, outputs))

        self.stem = nn.Sequential(_down(3, 16), _down(16, width))
        self.fine = block(width, width)
        self.coarse = nn.Sequential(
            _down(width, 2 * width), block(2 * width, 2 * width), block(2 * width, width)
        )
        self.head = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, 3, 3, 1, 1))

    def forward(self, x):
        skip = self.stem(x)
        skip = skip + self.fine(skip)
        y = skip + F.interpolate(self.coarse(skip), scale_factor=2, mode="bilinear")
        return F.interpolate(self.head(y), size=x.shape[2:], mode="bilinear")


def efficient_kan():
    from efficient_kan import KANLinear

    return SmallUNet(lambda a, b: OnTokens(KANLinear(a, b)))


def fastkan():
    from fastkan import FastKANLayer

    return SmallUNet(lambda a, b: OnTokens(FastKANLayer(a, b)))


def chebykan():
    from ChebyKANLayer import ChebyKANLayer

    return SmallUNet(lambda a, b: OnTokens(ChebyKANLayer(a, b, 4)))


def pykan():
    from kan import KANLayer

    return SmallUNet(lambda a, b: OnTokens(KANLayer(a, b)))


def convkan():
    from convkan import ConvKAN

    return SmallUNet(lambda a, b: ConvKAN(a, b, 3, padding=1), 16)


def torch_conv_kan():
    from kan_convs import KANConv2DLayer

    return SmallUNet(lambda a, b: KANConv2DLayer(a, b, 3, padding=1))


def ukan():
    """Needs U-KAN's Seg_UKAN folder first on the path, as its `kan` module is not pykan's."""
    from archs import UKAN

    return UKAN(len(CLASSES), embed_dims=[128, 160, 256])


def _smp(encoder):
    from segmentation_models_pytorch import Unet

    return Unet(encoder, encoder_weights=None, classes=len(CLASSES))


def yolo():
    from ultralytics.nn.tasks import SemanticSegmentationModel

    return SemanticSegmentationModel("yolo26n-sem.yaml", nc=len(CLASSES), verbose=False)


BUILDERS = {
    "efficient-kan": efficient_kan,
    "fastkan": fastkan,
    "chebykan": chebykan,
    "pykan": pykan,
    "convkan": convkan,
    "torch-conv-kan": torch_conv_kan,
    "u-kan": ukan,
    "smp-mobilenetv2": lambda: _smp("mobilenet_v2"),
    "smp-resnet18": lambda: _smp("resnet18"),
    "yolo26n-sem": yolo,
}


def built(name):
    torch.manual_seed(0)
    return BUILDERS[name]()
