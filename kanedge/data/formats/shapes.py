"""Validation that the readers of polygons and boxes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Box, Size
from kanedge.errors import InputError

MAX_POINTS = 1_000_000


@contextmanager
def as_input_error(path: Path, where: str = "") -> Iterator[None]:
    """Turn a missing or ill-formed field into an `InputError` that names the file."""
    place = f"{path}, {where}" if where else path
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from None
    except (TypeError, AttributeError, IndexError, OverflowError) as error:
        raise InputError(f"{place}: a field is of the wrong kind ({error})") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def checked_points(values: Any, size: Size) -> Array:
    """(points, 2) as x, y. Long edges are slow to draw, so they must be near the image."""
    try:
        points = np.array(values, np.float64).reshape(-1, 2)
    except (ValueError, TypeError):
        raise ValueError("its points are not pairs of numbers") from None
    if not 0 < len(points) <= MAX_POINTS or not np.isfinite(points).all():
        raise ValueError(f"it needs 1 to {MAX_POINTS:,} points, all of them numbers")
    low, high, reach = points.min(0), points.max(0), max(size)
    if (high < 0).any() or (low > size).any() or low.min() < -reach or high.max() > 2 * reach:
        raise ValueError("it lies outside the {}x{} image".format(*size))
    return points


def checked_box(corners: Any, size: Size) -> Box:
    """The whole pixels of the image between these corners."""
    points = checked_points(corners, size).clip(0, size).round().astype(int)
    (x0, y0), (x1, y1) = points.min(0).tolist(), points.max(0).tolist()
    if x0 == x1 or y0 == y1:
        raise ValueError("its box has no area")
    return x0, y0, x1, y1


def run_lengths(packed: str) -> list[int]:
    """COCO's text form: five bits a letter, and each run as a step from the last of its colour."""
    runs: list[int] = []
    value = shift = 0
    for letter in packed:
        code = ord(letter) - 48
        if not 0 <= code < 64 or shift > 30:
            raise ValueError("its run lengths are damaged")
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= 1 << shift if code & 16 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
