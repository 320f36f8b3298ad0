"""Layers that the compiler lowers to integers. Build your own network from these and torch's."""

from kanedge.layers.arrange import Channels, Reshape, Shuffle
from kanedge.layers.bernstein import BernsteinKAN
from kanedge.layers.blocks import FloatModule, Fusion, SqueezeExcite
from kanedge.layers.conv import ChannelNorm, ReLU, conv_norm
from kanedge.layers.kan import CoarseToFineKAN, KANLayer, SiLULayer, SplineKAN

__all__ = [
    "BernsteinKAN",
    "ChannelNorm",
    "Channels",
    "CoarseToFineKAN",
    "FloatModule",
    "Fusion",
    "KANLayer",
    "ReLU",
    "Reshape",
    "Shuffle",
    "SiLULayer",
    "SplineKAN",
    "SqueezeExcite",
    "conv_norm",
]
