"""Millimetres for video, from the scanner's own depth scale, for as long as that stays the same."""

from collections.abc import Sequence
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from kanedge.arrays import Array, Box
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.metrics.scale import Scale
from kanedge.runtime.spec import Record

_CHANGE = 48  # grey levels: more than a grabber's noise, and less than a dim tick
_FEWEST_CHANGED = 6  # pixels
_SHORTEST_LINE = 100  # pixels, over which a slip of one is 1%
_DEPTHS_MM = (10, 400)
_Place = Annotated[float, Field(ge=-(10**5), le=10**5)]


class Line(Record):
    """A known length, in pixels of the whole screen."""

    ends: tuple[_Place, _Place, _Place, _Place]
    mm: float = Field(gt=0, le=1000)


def _scale(lines: Sequence[Line], area: Box) -> Scale:
    """One line takes pixels to be square. A second, across it, measures a stretched picture."""
    spans = np.array([np.subtract(line.ends[2:], line.ends[:2]) for line in lines]) ** 2
    lengths = np.array([line.mm for line in lines]) ** 2
    if spans.sum(1).min() < _SHORTEST_LINE**2:
        raise InputError(f"a line must be at least {_SHORTEST_LINE} pixels long. Take more marks.")
    if len(lines) == 1:
        squares = np.repeat(lengths / spans.sum(), 2)
    else:
        if abs(np.linalg.det(spans / spans.sum(1, keepdims=True))) < 0.8:
            raise InputError("of two lines, one must run down and the other across")
        squares = np.linalg.solve(spans, lengths)
        if not 0 < squares.max() < 4 * squares.min():
            raise InputError("the two lines disagree by more than a factor of two")
    across, down = np.sqrt(squares).tolist()
    depth = down * (area[3] - area[1])
    if not _DEPTHS_MM[0] <= depth <= _DEPTHS_MM[1]:
        raise InputError(f"that makes the scan {depth:.0f} mm deep. Give the unit: 40 mm, or 4 cm.")
    return Scale((across, down))


def _changed(grey: Array, before: Array) -> Array:
    return cv2.compare(cv2.absdiff(grey, before), _CHANGE, cv2.CMP_GT)  # type: ignore[call-overload]


class ScreenCalibration:
    def __init__(self, grey: Array, scale: Scale, watched: Array) -> None:
        self.scale, self._grey, self._watched = scale, grey, watched.view(np.uint8)

    def holds(self, grey: Array) -> bool:
        changed = cv2.bitwise_and(_changed(grey, self._grey), self._watched)
        return cv2.countNonZero(changed) < _FEWEST_CHANGED


class Calibrating:
    """While the operator marks a held screen, this learns which pixels move by themselves."""

    def __init__(self, grey: Array, area: Box) -> None:
        self._grey, self._area, self._restless = grey, area, np.zeros_like(grey)

    def see(self, grey: Array) -> None:
        cv2.bitwise_or(self._restless, _changed(grey, self._grey), self._restless)

    def _around(self, corners: Sequence[float], reach: float) -> Array:
        low, high = np.sort(np.reshape(corners, (2, 2)), axis=0)
        x0, y0, x1, y1 = np.concatenate([low - reach, high + reach]).clip(0).astype(int).tolist()
        inside = np.zeros(self._grey.shape, bool)
        part(inside, (x0, y0, x1, y1))[:] = True
        return inside

    def finish(self, lines: Sequence[Line]) -> ScreenCalibration:
        """It watches the scale, and the margins beside the scan, where the depth is written."""
        scale, width = _scale(lines, self._area), self._grey.shape[1]
        steady = cv2.dilate(self._restless, np.ones((9, 9), np.uint8)) == 0
        outside = ~self._around(self._area, 2)
        height = cv2.morphologyEx(self._grey, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8))
        margins = self._around((0, self._area[1], width, self._area[3]), 0) & outside & steady
        # Over the scan, only a bright mark that stays put can be told from an echo.
        overlaid = ~outside & (height > 2 * _CHANGE) & (self._restless == 0)
        for marks in (outside & (height > _CHANGE), outside & (height > _CHANGE) | overlaid):
            for ends in (line.ends for line in lines):
                if all(
                    marks[self._around(end * 2, width / 100)].any() for end in (ends[:2], ends[2:])
                ):
                    labels = self._around(ends, width / 25) & outside
                    ticks = self._around(ends, width / 100) & marks
                    return ScreenCalibration(self._grey, scale, margins | labels | ticks)
        raise InputError(
            "the line must join two marks of the scanner's depth scale, "
            "so that a change of depth can be noticed"
        )
