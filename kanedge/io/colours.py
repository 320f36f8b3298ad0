"""Wide-gamut and HDR pictures as sRGB, which the models were trained on.

Read as they are stored, their colours would be too dull.
"""

import io
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageCms

from kanedge.arrays import Array, Rgb

_BT709, _BT2020, _DISPLAY_P3, _ADOBE = 1, 9, 12, -1
_PQ, _HLG = 16, 18
# The chromaticities (x, y) of red, green and blue. White is D65 in all of them.
_PRIMARIES = {
    _BT709: ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    _DISPLAY_P3: ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)),
    _ADOBE: ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)),
}
_D65 = (0.3127, 0.3290)
_ADOBE_GAMMA = 563 / 256
_HLG_WHITE = 0.75  # The signal of white paper, by ITU-R BT.2408. Highlights lie above it.
_KNEE = 0.6  # of white, above which HLG's light is compressed to leave room for highlights
_WHITE = 1 << 14  # in 16 bits of linear light
_STRIP_PIXELS = 1 << 18


class ColourSpace(NamedTuple):
    """By the codes of ITU-T H.273, which videos, HEIC and AVIF state."""

    primaries: int = _BT709
    transfer: int = 0

    @property
    def doubt(self) -> str | None:
        """PQ gives a display's absolute light, so there is no one way to make a photo of it."""
        cause = "its HDR10 (PQ) colours are not a photo's: convert it to SDR"
        return cause if self.transfer == _PQ else None


ADOBE_RGB = ColourSpace(_ADOBE, _ADOBE)


def _to_xyz(primaries: int) -> Array:
    xyz = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*_PRIMARIES[primaries], _D65)]).T
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _linear(signal: Array, transfer: int) -> Array:
    if transfer == _HLG:  # The scene's light, by ITU-R BT.2100.
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright)
    if transfer == _ADOBE:
        return signal**_ADOBE_GAMMA
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


@cache
def _converter(primaries: int, transfer: int) -> Callable[[Rgb], Rgb]:
    """Two tables and a matrix. FFmpeg's own takes seconds to set up, and clips HLG's highlights."""
    white = _linear(np.array(_HLG_WHITE if transfer == _HLG else 1.0), transfer)
    decoding = (_linear(np.arange(256) / 255, transfer) / white * _WHITE).round().astype(np.uint16)
    matrix = np.linalg.solve(_to_xyz(_BT709), _to_xyz(primaries))
    light = np.arange(1 << 16) / _WHITE
    if transfer == _HLG:
        eased = 1 - (1 - _KNEE) * np.exp((_KNEE - light) / (1 - _KNEE))
        light = np.where(light < _KNEE, light, eased)
    levels = _linear((np.arange(255) + 0.5) / 255, 0)
    encoding: Array = levels.searchsorted(light).astype(np.uint8)

    def convert(rgb: Rgb) -> Rgb:
        mixed: Array = cv2.transform(cv2.LUT(rgb, decoding), matrix)
        return encoding.take(mixed)

    return convert


@lru_cache(8)
def _profile_converter(profile: bytes) -> Callable[[Rgb], Rgb] | None:
    """None for sRGB. A viewer takes a profile that is damaged, or not of RGB, for that too."""
    try:
        screen = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), screen, "RGB", "RGB")
    except ImageCms.PyCMSError:
        return None

    def convert(rgb: Rgb) -> Rgb:
        return np.asarray(transform.apply(Image.fromarray(rgb)))

    probe = np.mgrid[32:256:64, 32:256:64, 32:256:64].reshape(3, 8, 8).T.astype(np.uint8)
    return convert if abs(convert(probe) - probe.astype(int)).max() > 1 else None


def to_srgb(rgb: Rgb, space: ColourSpace | bytes) -> Rgb:
    """`space` may be an ICC profile. Pixels that are sRGB already are given back as they are."""
    if isinstance(space, bytes):
        convert = _profile_converter(space)
    else:
        primaries = space.primaries if space.primaries in _PRIMARIES else _BT709
        plain = primaries == _BT709 and space.transfer != _HLG
        convert = None if plain else _converter(primaries, space.transfer)
    if not convert:
        return rgb
    converted = np.empty(rgb.shape, np.uint8)
    for top in range(0, len(rgb), rows := _STRIP_PIXELS // rgb.shape[1] + 1):
        converted[top : top + rows] = convert(rgb[top : top + rows])
    return converted
