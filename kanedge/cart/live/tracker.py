"""A box that follows its lesion from frame to frame, and lets go when the lesion has gone.

It matches the lesion's look on the frame where the box was drawn. It never follows the model's
own outline, because a prompted model outlines something in any box, and would never let go.
"""

import cv2
import numpy as np

from kanedge.arrays import Array, Box

_SIDE = 32  # of the look, which is coarse enough to ignore speckle
_CONTEXT = 1.4  # times the box
_SEARCH = 16  # pixels of the look: 0.7 of the box, each way
_SIZES = np.array([(1, 1), (1.04, 1), (1 / 1.04, 1), (1, 1.04), (1, 1 / 1.04)])
_LIKE_FIRST, _LIKE_LAST = 0.6, 0.85  # least correlations
_LEAST_CONTRAST = 0.45  # of the first look's


def _look(grey: Array, centre: Array, size: Array, margin: int = 0) -> Array:
    """float32, square: the box and its context, and `margin` more pixels all round."""
    fine = 3 * (_SIDE + 2 * margin)
    step = size * _CONTEXT / (3 * _SIDE)
    placing = np.column_stack([np.diag(step), centre - 0.5 - step * (fine - 1) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(grey, placing, (fine, fine), None, flags, cv2.BORDER_REPLICATE)
    patch = cv2.resize(patch, (fine // 3, fine // 3), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 0.8)


def _across(look: Array) -> Array:
    """Without each row's mean. Layers of tissue are there with or without the lesion."""
    return look - look.mean(1, keepdims=True)


def _likeness(one: Array, other: Array) -> float:
    return float(cv2.matchTemplate(one, other, cv2.TM_CCOEFF_NORMED)[0, 0])


def _peak(scores: Array) -> Array:
    """x, y, to a fraction of a pixel."""
    y, x = np.unravel_index(scores.argmax(), scores.shape)
    found = []
    for line, at in ((scores[y], x), (scores[:, x], y)):
        before, top, after = line[at - 1 : at + 2] if 0 < at < len(line) - 1 else (0, 0, 0)
        found.append(at + (after - before) / (2 * (2 * top - before - after) + 1e-9))
    return np.array(found)


class Tracker:
    def __init__(self, grey: Array, box: Box) -> None:
        low, high = np.reshape(box, (2, 2)).astype(float)
        self._centre, self._size = (low + high) / 2, high - low
        self._first = self._last = _look(grey, self._centre, self._size)
        self._drawn = self._size

    def _shift(self, grey: Array, centre: Array, look: Array, reach: int) -> Array:
        scores = cv2.matchTemplate(
            _look(grey, centre, self._size, reach), look, cv2.TM_CCOEFF_NORMED
        )
        return centre + (_peak(scores) - reach) * self._size * _CONTEXT / _SIDE

    def follow(self, grey: Array) -> Box | None:
        """Where the lesion is now. None if it is not there, and then nothing changes."""
        # The last look finds it, and the first keeps the box from drifting.
        centre = self._shift(grey, self._centre, self._last, _SEARCH)
        if _likeness(_look(grey, centre, self._size), self._last) < _LIKE_LAST:
            return None
        centre = self._shift(grey, centre, self._first, 2)
        sizes = (self._size * _SIZES).clip(self._drawn / 2, self._drawn * 2)
        looks = [_look(grey, centre, size) for size in sizes]
        best = int(np.argmax([_likeness(look, self._first) for look in looks]))
        now, first = _across(looks[best]), _across(self._first)
        faded = (now * first).sum() <= _LEAST_CONTRAST * (first * first).sum()
        frame = np.array(grey.shape[::-1])
        if faded or _likeness(now, first) < _LIKE_FIRST or not all((centre > 0) & (centre < frame)):
            return None
        self._centre, self._size, self._last = centre, sizes[best], looks[best]
        low = np.floor(centre - self._size / 2 + 0.5).clip(0, frame - 1)
        high = np.floor(centre + self._size / 2 + 0.5).clip(low + 1, frame)
        return int(low[0]), int(low[1]), int(high[0]), int(high[1])
