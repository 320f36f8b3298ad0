"""Which results take a small photo with them, and that photo."""

from collections import deque
from typing import Literal

import numpy as np
import simplejpeg

from kanedge.io.frames import Frame, fitted
from kanedge.io.resize import squash
from kanedge.tasks.images.overlay import overlay
from kanedge.tasks.images.result import Result

_SIDE, _QUALITY = 320, 70
_LEAST_DOUBT = 0.1
_NEAR, _FAR = 20, 200  # results
_WORSE = 1.25


class _Highs:
    """Picks the scores that stand out: about one in `_NEAR` of a steady stream, and each peak."""

    def __init__(self) -> None:
        self._picked: deque[float] = deque(maxlen=_FAR)

    def picks(self, score: float) -> bool:
        near = list(self._picked)[-_NEAR:]
        picked = score > min(_WORSE * max(near, default=0), max(self._picked, default=0))
        self._picked.append(score if picked else 0)
        return picked


class PicturePicker:
    """For one camera's results, in their order."""

    def __init__(self) -> None:
        self._worst, self._doubtful = _Highs(), _Highs()

    def why(self, result: Result, doubt: float) -> Literal["worst", "doubtful"] | None:
        """A frame with no leaf sends none: it may show a road, a house or a person."""
        if result.severity_pct is None:
            return None
        diseased = result.grade != "healthy" and not result.quality
        worst = self._worst.picks(result.severity_pct if diseased else 0)
        doubtful = self._doubtful.picks(doubt if doubt >= _LEAST_DOUBT else 0)
        return "worst" if worst else "doubtful" if doubtful else None


def small_picture(frame: Frame, result: Result) -> bytes:
    """A JPEG of the frame under its overlay."""
    size = fitted(result.size, _SIDE)
    drawn = overlay(squash(frame.photo.rgb, size), result.mask_at(size), result.spec)
    return simplejpeg.encode_jpeg(np.ascontiguousarray(drawn), _QUALITY, colorsubsampling="420")
