"""Where training images come from, and what their labels allow."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb
from kanedge.tasks.images.augment import vary_photo


@dataclass(frozen=True)
class Source:
    count: int
    read: Callable[[int, Generator], tuple[Rgb, Mask]]
    """An image and its label codes, both of one size."""
    allowed: Array
    """bool (256, classes): the classes that a pixel with each code may truly be."""
    share: float
    """How often to draw from it, relative to the other sources."""
    vary: Callable[[Rgb, Mask, Any, Generator], tuple[Rgb, Mask]] = vary_photo
    """Augments what was read, and brings it to the given size."""
    pooled: bool = True
    """Dice is over all of a batch's images from it. Otherwise a small lesion counts as a large."""
    diseased: bool | None = None
    """Whether each image is known to hold a lesion somewhere, or to hold none."""
    familiar: bool | None = True
    """What the out-of-distribution score should say of its images. None leaves that open."""


def allowed_classes(labelled: list[int], classes: int) -> Array:
    """Code i is class `labelled[i]`. Background may be any unlabelled class; 255 is anything."""
    allowed = np.ones((256, classes), bool)
    allowed[: len(labelled)] = np.eye(classes, dtype=bool)[labelled]
    allowed[0, np.setdiff1d(range(classes), labelled)] = True
    return allowed
