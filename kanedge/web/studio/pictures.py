"""What a page shows of a photo and its result."""

import cv2
import numpy as np
import simplejpeg

from kanedge.arrays import Array, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.frames import fitted
from kanedge.io.resize import squash
from kanedge.runtime.masks import resize_logits
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result

_HEAT_SIDE = 1024


def jpeg(rgb: Rgb, quality: int = 90, subsampling: str = "444") -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality, colorsubsampling=subsampling)


def doubt(result: Result, size: Size) -> Array:
    """From 0 to 0.5. A model with no spread of its own gives its chance of another class."""
    if result.logits is None:
        assert result.uncertainty is not None
        return cv2.resize(result.uncertainty, size)
    logits = resize_logits(result.logits, size)
    return np.minimum(1 - 1 / np.exp(logits - logits.max(0)).sum(0), 0.5)


def _heat(rgb: Rgb, result: Result) -> Rgb:
    # The square root makes a small spread visible. The page's legend has the same scale.
    size = rgb.shape[1], rgb.shape[0]
    level = cv2.resize(np.sqrt(2 * doubt(result, fitted(size, _HEAT_SIDE))), size).clip(0, 1)
    colours = cv2.applyColorMap(cv2.convertScaleAbs(level, alpha=255), cv2.COLORMAP_INFERNO)
    grey = cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) // 2, cv2.COLOR_GRAY2RGB)
    weight = np.minimum(2 * level, 1)
    return cv2.blendLinear(cv2.cvtColor(colours, cv2.COLOR_BGR2RGB), grey, weight, 1 - weight)


def picture(rgb: Rgb, result: Result | None, layer: str, size: Size) -> bytes:
    """A JPEG of `size`. With no result, every layer is the photo."""
    if layer not in ("photo", "overlay", "uncertainty"):
        raise InputError("the layers are photo, overlay and uncertainty")
    shown = squash(rgb, size)
    if result and layer == "overlay":
        shown = overlay(shown, result.mask_at(size), result.spec)
    elif result and layer == "uncertainty":
        shown = _heat(shown, result)
    return jpeg(shown)
