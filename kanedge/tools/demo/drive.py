"""A drive through a synthetic field, with an outbreak that grows from day to day."""

import math
import time
from collections.abc import Iterator
from functools import cache
from itertools import product

import cv2
import numpy as np

from kanedge.arrays import Rgb
from kanedge.data.synthetic.leaves import draw_leaves
from kanedge.data.synthetic.scenery import soil
from kanedge.data.synthetic.texture import developed
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from kanedge.io.position import METRES_PER_DEGREE, Position

_SIZE = (320, 256)
_ROWS, _PLANTS, _SPACING_M = 12, 24, 2.0
_CORNER = (45.0, 7.0)
_LEVELS = np.array([0, 1, 2, 3.5, 6, 9, 13, 18, 24])


@cache
def _view(level: float | None, variant: int) -> Rgb:
    rng = np.random.default_rng([3, variant, round(10 * (level or 0))])
    return developed(soil(_SIZE, rng)) if level is None else draw_leaves(_SIZE, [level], rng)[0]


def synthetic_drive(days_ago: float = 0) -> Iterator[Frame]:
    """Up and down the rows, a frame per plant. A few plants are missing, and a few frames shake."""
    rng, start = np.random.default_rng(round(days_ago)), time.time() - 86400 * days_ago
    reach = 8 / (1 + days_ago / 8)
    for index, (row, step) in enumerate(product(range(_ROWS), range(_PLANTS))):
        east = _SPACING_M * (_PLANTS - 1 - step if row % 2 else step)
        north = _SPACING_M * row
        severity = 25 * math.exp(-((math.dist((east, north), (31, 13)) / reach) ** 2))
        severity += reach * math.exp(-((math.dist((east, north), (8, 5)) / 4) ** 2))
        level = float(_LEVELS[np.abs(_LEVELS - severity).argmin()])
        rgb = _view(None if rng.random() < 0.02 else level, int(rng.integers(3)))
        if rng.random() < 0.02:
            rgb = cv2.blur(rgb, (25, 3))
        lat = _CORNER[0] + north / METRES_PER_DEGREE
        lon = _CORNER[1] + east / METRES_PER_DEGREE / math.cos(math.radians(_CORNER[0]))
        yield Frame(
            "demo",
            f"demo_{index:06d}",
            Photo(rgb, _SIZE),
            index=index,
            time_s=index / 10,
            position=Position(lat=lat, lon=lon),
            taken=start + index / 10,
        )
