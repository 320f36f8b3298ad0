"""Names for the arrays that cross module boundaries, and an even sample of a sequence."""

from collections.abc import Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

# OpenCV's stubs do not carry element types, so these name the intent rather than enforce it.
Array: TypeAlias = NDArray[Any]
Rgb: TypeAlias = NDArray[Any]  # uint8 (H, W, 3), upright
Mask: TypeAlias = NDArray[Any]  # uint8 (H, W), class indices
Size: TypeAlias = tuple[int, int]  # (width, height) in pixels
Box: TypeAlias = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels, ends excluded
Bounds: TypeAlias = tuple[slice, ...]  # a box in a volume
Boxes = Sequence[float] | Sequence[Sequence[float]] | Array | None
Click = tuple[float, float, bool]
"""x, y, and whether that pixel is inside the lesion."""
T = TypeVar("T")


def subsample(items: Sequence[T], most: int) -> list[T]:
    """At most `most`, evenly from first to last."""
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def bounds(marked: Array, margin: int = 0) -> Bounds:
    """The box around all that a 3D array marks, which must be something."""
    across: Array = np.asarray(marked.any(0))
    found = (np.flatnonzero(line) for line in (marked.any((1, 2)), across.any(1), across.any(0)))
    return tuple(
        slice(max(0, int(at[0]) - margin), min(side, int(at[-1]) + 1 + margin))
        for at, side in zip(found, marked.shape, strict=True)
    )
