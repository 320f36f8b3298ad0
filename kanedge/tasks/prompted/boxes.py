"""From a labelled lesion to the boxes and clicks that a person might give for it."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Box, Click, Mask, Rgb, Size
from kanedge.io.resize import part
from kanedge.metrics.segmentation import IGNORE

USUAL_SLACK = 0.018
"""Of the frame's longer side: ten pixels on a typical scan."""


def lesions(mask: Mask) -> list[Array]:
    """Each connected patch as a bool mask, largest first, without specks beside larger ones."""
    marked = (mask > 0) & (mask != IGNORE)
    _, patches, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    areas = stats[1:, cv2.CC_STAT_AREA]
    order = np.argsort(-areas, kind="stable")[:8]
    return [patches == index + 1 for index in order if areas[index] >= 0.02 * areas.max()]


def box_around(lesion: Array, slack: float | Array = 0) -> Box:
    """`slack` is in pixels: one number, or one each for left, top, right and bottom."""
    x, y, width, height = cv2.boundingRect(lesion.view(np.uint8))
    sides = np.array([x, y, x + width, y + height]) + np.round(slack) * np.array([-1, -1, 1, 1])
    x0, y0, x1, y1 = sides.clip(0, lesion.shape[::-1] * 2).astype(int).tolist()
    return x0, y0, x1, y1


def loose_box(lesion: Array, margin: float, rng: Generator) -> Box:
    """Each side loose by 0 to twice `margin` pixels."""
    return box_around(lesion, rng.integers(0, round(2 * margin) + 1, 4))


def hand_box(lesion: Array, rng: Generator) -> Box:
    """Evenly loose, unevenly loose, or loose by the lesion's size and perhaps too tight."""
    margin, kind = USUAL_SLACK * max(lesion.shape) * np.exp(rng.normal(0, 0.35)), rng.random()
    if kind < 0.35:
        return box_around(lesion, margin)
    if kind < 0.85:
        return loose_box(lesion, margin, rng)
    x0, y0, x1, y1 = box_around(lesion)
    return box_around(lesion, rng.uniform(-0.04, 0.22, 4) * ([x1 - x0, y1 - y0] * 2))


def darkest_box(rgb: Rgb, rng: Generator) -> Box:
    """With no labels: a box of some likely size around the patch most darker than its surround."""
    grey = cv2.resize(rgb, (64, 64), interpolation=cv2.INTER_AREA).mean(2, dtype=np.float32)
    reach = rng.uniform(4, 14) * np.array([1, rng.uniform(0.6, 1)])
    inner, outer = (
        cv2.GaussianBlur(grey, (0, 0), k * reach[0], sigmaY=k * reach[1]) for k in (0.5, 1)
    )
    y, x = np.unravel_index((outer - inner)[6:-6, 6:-6].argmax(), (52, 52))
    corners = (np.add([x, y], 6.5) + np.outer([-1.3, 1.3], reach)) / 64 * rgb.shape[1::-1]
    x0, y0, x1, y1 = corners.clip(0, rgb.shape[1::-1]).ravel().tolist()
    return int(x0), int(y0), math.ceil(x1), math.ceil(y1)


def ellipse_in(box: Box, size: Size) -> Array:
    """bool (H, W): what the box gives away, with no look at the image."""
    across, down = (
        (np.arange(side) + 0.5) * 2 / side - 1 for side in (box[2] - box[0], box[3] - box[1])
    )
    mask = np.zeros(size[::-1], bool)
    part(mask, box)[:] = across**2 + down[:, None] ** 2 <= 1
    return mask


def with_clicks(lesion: Array, rng: Generator) -> tuple[Array, list[Click]]:
    """Clicks near the outline. Some move it, so a network learns to trust them over its eyes."""
    lesion, clicks = lesion.copy(), []
    radius = np.sqrt(np.count_nonzero(lesion) / np.pi)
    outline = max(cv2.findContours(lesion.view(np.uint8), 0, cv2.CHAIN_APPROX_NONE)[0], key=len)
    for edge in rng.choice(outline[:, 0], rng.integers(1, 4)):
        place = edge + rng.normal(0, 0.2 * radius, 2)
        x, y = place.clip(0, np.array(lesion.shape[::-1]) - 1).astype(int).tolist()
        if rng.random() < 0.4 and (depth := np.hypot(*(place - edge))) < 0.45 * radius:
            reach, centre = round(1.15 * depth + 0.08 * radius + 1), tuple(edge.tolist())
            cv2.circle(lesion.view(np.uint8), centre, reach, int(not lesion[y, x]), -1)
        clicks.append((x, y))
    return lesion, [(x, y, bool(lesion[y, x])) for x, y in clicks]
