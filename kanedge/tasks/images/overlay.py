"""A result drawn over its frame."""

from itertools import cycle

import cv2
import numpy as np

from kanedge.arrays import Mask, Rgb
from kanedge.io.resize import copy_of
from kanedge.tasks.images.spec import ImageSpec

HOST_COLOUR = (0, 215, 255)
TARGET_COLOURS = ((255, 40, 160), (255, 210, 0), (150, 110, 255), (255, 255, 255), (255, 120, 0))


def _targets(spec: ImageSpec) -> dict[int, tuple[int, int, int]]:
    indices = [index for index, name in enumerate(spec.classes) if index and name not in spec.host]
    return dict(zip(indices, cycle(TARGET_COLOURS)))


def palette(spec: ImageSpec) -> list[int]:
    """R, G, B for each class in turn, to show a mask by itself."""
    colours = _targets(spec) | {0: (0, 0, 0)}
    return [
        level for index in range(len(spec.classes)) for level in colours.get(index, (50, 130, 70))
    ]


def legend(spec: ImageSpec) -> dict[str, str]:
    """Each class that an overlay shows, with its colour as #rrggbb."""
    colours = dict.fromkeys(spec.indices(spec.host), HOST_COLOUR) | _targets(spec)
    return {spec.classes[index]: f"#{bytes(colour).hex()}" for index, colour in colours.items()}


def overlay(rgb: Rgb, mask: Mask, spec: ImageSpec) -> Rgb:
    """Leaves are outlined, and other classes tinted too, in colours that plants do not have."""
    picture = copy_of(rgb)
    thickness = max(1, round(max(mask.shape) / 700))
    regions = [(mask > 0, HOST_COLOUR, 0.0)] if spec.host else []
    regions += [(mask == index, colour, 0.25) for index, colour in _targets(spec).items()]
    for region, colour, tint in regions:
        inside = region.view(np.uint8)
        if tint:
            tinted = cv2.transform(
                picture, np.column_stack([np.eye(3) * (1 - tint), np.multiply(colour, tint)])
            )
            cv2.copyTo(tinted, inside, picture)
        outlines = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        cv2.drawContours(picture, outlines, -1, colour, thickness, cv2.LINE_AA)
    return picture
