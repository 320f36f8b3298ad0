"""What `leaf` needs beyond its three sets: leaves in clutter, field leaves, and empty frames."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb, Size
from kanedge.data.synthetic.leaves import LEAF, LESION, draw_leaves
from kanedge.data.synthetic.scenery import scenery
from kanedge.data.synthetic.texture import blend, developed
from kanedge.files import list_files
from kanedge.io.photos import PHOTO_SUFFIXES, read_photo
from kanedge.io.resize import squash
from kanedge.tasks.images.augment import relight, squash_labels, warp
from kanedge.training.sources import Source, allowed_classes

_SIZE: Size = (256, 256)
_EXACT = allowed_classes([0, LEAF, LESION], 3)
_SCENES, _DRAWN_LEAVES = 1500, 400


def with_foliage(plantdoc: Source) -> Source:
    """PlantDoc labels only lesions, so a colour rule labels the plain cases of the rest.

    Green that is in focus or beside a lesion is leaf. Far from any lesion, colours that no leaf
    has are background. All other pixels may be either.
    """

    @cache
    def labelled(index: int) -> tuple[Rgb, Mask]:
        rgb, codes = plantdoc.read(index, np.random.default_rng(0))
        hue, saturation, value = cv2.split(cv2.cvtColor(cv2.blur(rgb, (3, 3)), cv2.COLOR_RGB2HSV))
        green = (hue >= 30) & (hue <= 85) & (saturation > 45) & (value > 45)
        detail = cv2.blur(np.abs(cv2.Laplacian(rgb[..., 1], cv2.CV_32F)), (15, 15))
        near = cv2.dilate(codes, np.ones((21, 21), np.uint8)) > 0
        leaf = cv2.erode((green & (near | (detail > 3))).view(np.uint8), np.ones((3, 3), np.uint8))
        alien = (hue < 18) | (hue > 105) | (saturation < 15) | (value < 20)
        ground = cv2.erode((alien & ~near).view(np.uint8), np.ones((5, 5), np.uint8))
        choices = [codes, np.full_like(codes, 2), np.full_like(codes, 3)]
        return rgb, np.select([codes > 0, leaf > 0, ground > 0], choices, np.uint8(0))

    allowed = plantdoc.allowed.copy()
    allowed[2], allowed[3] = _EXACT[LEAF], _EXACT[0]
    return replace(plantdoc, read=lambda index, _: labelled(index), allowed=allowed)


def favouring_lesions(source: Source) -> Source:
    """Draw the more diseased leaves more often: most coffee leaves show very little disease."""
    rng = np.random.default_rng(0)
    areas = np.array([np.mean(source.read(i, rng)[1] == LESION) for i in range(source.count)])
    odds = areas + 0.4 * areas.mean()

    def read(_: int, rng: Generator) -> tuple[Rgb, Mask]:
        return source.read(int(rng.choice(source.count, p=odds / odds.sum())), rng)

    return replace(source, read=read)


def empty_frames(plantless_photos: Path, share: float) -> Source:
    """Drawn scenery, and crops of real photos that hold no plant."""
    paths = list_files(plantless_photos, PHOTO_SUFFIXES)

    @cache
    def frame(index: int) -> Rgb:
        if index < len(paths):
            return squash(read_photo(paths[index]).rgb, (512, 320))
        return developed(scenery(_SIZE, np.random.default_rng([1, index])))

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb = frame(index)
        if rng.random() < 0.5 and rgb.shape[1] > _SIZE[0]:
            left = rng.integers(rgb.shape[1] - _SIZE[0])
            rgb = rgb[:, left : left + _SIZE[0]]
        return rgb, np.zeros(rgb.shape[:2], np.uint8)

    return Source(len(paths) + _SCENES, read, _EXACT, share)


def pasted_leaves(leaves: list[Source], grounds: Source, share: float) -> Source:
    """Real leaves cut out by their masks, and laid on empty frames."""

    def read(_: int, rng: Generator) -> tuple[Rgb, Mask]:
        ground = grounds.read(int(rng.integers(grounds.count)), rng)[0]
        picture, mask = squash(ground, _SIZE).astype(np.float32), np.zeros(_SIZE[::-1], np.uint8)
        count = int(rng.choice([1, 1, 2, 3, 5]))
        for _ in range(count):
            source = leaves[rng.integers(len(leaves))]
            rgb, labels = source.read(int(rng.integers(source.count)), rng)
            zoom = rng.uniform(0.45, 1.3) / count**0.3
            small = (round(1.1 * _SIZE[0] * min(zoom, 1)),) * 2
            rgb, labels = relight(squash(rgb, small), rng), squash_labels(labels, small)
            rgb, labels = warp(rgb, labels, _SIZE, zoom, 0.15 if count == 1 else 0.4, rng, False)
            # Trimming the rim keeps the old backdrop from outlining the leaf.
            cover = cv2.erode((labels > 0).view(np.uint8), np.ones((3, 3), np.uint8))
            picture = blend(picture, rgb, cv2.GaussianBlur(cover.astype(np.float32), (3, 3), 0.6))
            np.copyto(mask, labels, where=cover > 0)
        return developed(picture), mask

    return Source(sum(source.count for source in leaves), read, _EXACT, share)


def synthetic_leaves(share: float) -> Source:
    @cache
    def drawn(index: int) -> tuple[Rgb, Mask]:
        rng = np.random.default_rng([2, index])
        count = int(rng.choice([1, 1, 1, 2, 3]))
        severities = [0.0 if rng.random() < 0.3 else 35 * rng.random() ** 2 for _ in range(count)]
        size = (int(rng.choice([256, 340])) if count == 1 else 170 * count, 256)
        return draw_leaves(size, severities, rng, scenery(size, rng))

    return Source(_DRAWN_LEAVES, lambda index, _: drawn(index), _EXACT, share)
