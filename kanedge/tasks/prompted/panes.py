"""The scans on a scanner's screen. The models know scans, and not the screen around them."""

from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Size
from kanedge.metrics.scale import Region

_LEAST_SIDE = 32  # pixels


def _holds(outer: Box, inner: Sequence[float]) -> bool:
    return bool(min(np.subtract(inner, outer) * (1, 1, -1, -1)) >= 0)


def panes(size: Size, regions: Sequence[Region]) -> list[Box]:
    """The outermost regions that have a scale, or else the whole image."""
    boxes = {region.box for region in regions if region.scale}
    found = [
        box
        for box in sorted(boxes)
        if min(box[2] - box[0], box[3] - box[1]) >= _LEAST_SIDE
        and not any(_holds(other, box) for other in boxes - {box})
    ]
    return found or [(0, 0, *size)]


def is_cut_off(mask: Array, regions: Sequence[Region]) -> bool:
    """Whether a lesion, bool (H, W), reaches its scan's edge. It may then go on unseen."""
    x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
    around = x - 1, y - 1, x + width + 1, y + height + 1
    return not any(_holds(pane, around) for pane in panes((mask.shape[1], len(mask)), regions))
