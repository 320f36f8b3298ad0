"""Finding the scan on a scanner's screen, among banners, captions, scales and menus."""

import math

import cv2
import numpy as np

from kanedge.arrays import Array, Box
from kanedge.io.resize import part

_WORKING_WIDTH = 480
_VIDEO_BLACK = 16
_ECHO = 5  # grey levels above the screen's black
_SHARP = 8  # the step in mean grey across an edge that the scanner drew
_LEAST_SHARE = 0.02  # of the screen
_EVERY_S = 0.2


def _on_black(grey: Array) -> Array:
    """Some scanners surround the scan with grey."""
    counts = np.bincount(grey[::4, ::4].ravel())
    if (level := int(counts.argmax())) > _VIDEO_BLACK and counts[level] > 0.2 * counts.sum():
        plain = (np.abs(grey.astype(np.int16) - level) <= 2).view(np.uint8)
        grey[cv2.morphologyEx(plain, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)) > 0] = 0
    return grey


def _panels(grey: Array, black: float) -> Array:
    """For each row: whether most of it is one grey, as in a banner and never in tissue."""
    sample = grey[:, ::2].astype(np.int16)
    middle = sample.shape[1] // 2
    level = np.partition(sample, middle, axis=1)[:, middle, None]
    return (level[:, 0] > black + _ECHO) & ((np.abs(sample - level) <= 1).mean(1) > 0.5)


def _inward(grey: Array, box: Box, edge: int, reach: int) -> tuple[Array, int]:
    """Mean grey along lines parallel to an edge, from outside in, and the edge's place in them."""
    x0, y0, x1, y1 = box
    lines = grey[y0:y1].T if edge % 2 == 0 else grey[:, x0:x1]
    at = box[edge]
    if edge >= 2:
        lines, at = lines[::-1], len(lines) - at
    start = max(0, at - reach)
    return lines[start : at + reach].mean(1), at - start


def _is_sharp(grey: Array, box: Box, edge: int) -> bool:
    means, at = _inward(grey, box, edge, 3)
    return bool(abs(means[at:].mean() - (means[:at].mean() if at else 0)) >= _SHARP)


def _exact(grey: Array, box: Box, edge: int, reach: int) -> int:
    """A sharp edge moves to its very pixel."""
    means, at = _inward(grey, box, edge, reach)
    steps = np.diff(means, prepend=means[0] if at == reach else 0)
    steps = steps if steps.max() >= _SHARP / 2 else -steps  # The surround may be the brighter.
    shift = int(steps.argmax()) - at if steps.max() >= _SHARP / 2 else 0
    return box[edge] + (shift if edge < 2 else -shift)


def find_scan_area(grey: Array) -> Box | None:
    """The box around the largest patch of echoes."""
    step = math.ceil(grey.shape[1] / _WORKING_WIDTH)
    if min(grey.shape) < 32 * step:
        return None
    # Picking pixels, and not averaging them, keeps the gaps between letters black.
    small = _on_black(grey[::step, ::step].copy())
    # A scan that fills the screen has no black to measure.
    black = min(float(np.percentile(small[::4, ::4], 20)), _VIDEO_BLACK)
    echo = (small > black + _ECHO).view(np.uint8)
    echo[_panels(small, black)] = 0
    echo[:, _panels(small.T, black)] = 0
    solid = cv2.morphologyEx(echo, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
    _, _, patches, _ = cv2.connectedComponentsWithStats(solid)
    if len(patches) < 2 or patches[1:, 4].max() < _LEAST_SHARE * small.size:
        return None
    corners = np.hstack([patches[1:, :2], patches[1:, :2] + patches[1:, 2:4]]) * step
    largest = corners[patches[1:, 4].argmax()]
    patch = part(small, tuple((largest // step).tolist()))
    plain = cv2.morphologyEx(patch, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) <= 1
    if plain[patch > black + _ECHO].mean() > 0.5:  # A form or a dialogue, which has no speckle.
        return None
    # A dark band can cut a scan in two, and leave a large piece above or below the largest.
    stacked = (corners[:, 0] >= largest[0] - 4 * step) & (corners[:, 2] <= largest[2] + 4 * step)
    pieces = corners[stacked & (patches[1:, 4] >= 0.15 * patches[1:, 4].max())]
    x0, y0 = pieces[:, :2].min(0).tolist()
    x1, y1 = np.minimum(pieces[:, 2:].max(0), grey.shape[::-1]).tolist()
    x0, y0, x1, y1 = (_exact(grey, (x0, y0, x1, y1), edge, step + 2) for edge in range(4))
    return x0, y0, x1, y1


class ScanArea:
    """The area over time.

    Deep echoes come and go, so a soft edge only ever moves outwards. A sharp edge is the
    scanner's, so when one moves, the geometry has changed.
    """

    def __init__(self) -> None:
        self.box: Box | None = None
        self._sharp: list[int] = []
        self._looked, self._brightness = -math.inf, 0.0
        self.showing = False
        """Whether a scan is there now. A page of text in its place must not pass for one."""

    def moved(self, grey: Array, now: float) -> bool:
        """Take a frame of the same size as the last. True if its geometry is another."""
        held = self.box
        intact = held and all(_is_sharp(grey, held, edge) for edge in self._sharp)
        brightness = float((part(grey, held) if held else grey)[::8, ::8].mean())
        steady = abs(brightness - self._brightness) <= 0.1 * brightness
        if self.showing and intact and steady and now - self._looked < _EVERY_S:
            return False
        self._looked, found = now, find_scan_area(grey)
        self.showing, self._brightness = found is not None, brightness
        if found is None:
            self._sharp = []
            return False
        sharp = [edge for edge in range(4) if _is_sharp(grey, found, edge)]
        slack = max(3, grey.shape[1] // 200)
        # Faint echoes that reach the frame's last row only look sharp, as nothing lies beyond.
        faint = found[3] == len(grey) and 3 not in self._sharp
        drawn = [edge for edge in sharp if not (edge == 3 and faint)]
        moved = held is not None and any(abs(found[edge] - held[edge]) > slack for edge in drawn)
        if held is None or moved:
            self.box = found
        elif any(np.subtract(held, found) * (1, 1, -1, -1) > slack):
            (x0, y0), (x1, y1) = map(min, held[:2], found[:2]), map(max, held[2:], found[2:])
            self.box = x0, y0, x1, y1
        self._sharp = sharp
        return moved
