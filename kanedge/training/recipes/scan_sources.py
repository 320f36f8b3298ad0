"""What the cart's models need beyond two hospitals' scans: fainter lesions, and non-scans."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb
from kanedge.data.synthetic.scans import draw_scan
from kanedge.data.synthetic.texture import blend, developed
from kanedge.io.resize import squash
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.sources import any_of
from kanedge.training.sources import Source, allowed_classes

_SIZE = (288, 288)
_EXACT = allowed_classes([0, 1], 2)
_SYNTHETIC = 100


def transplanted(lesions: Sequence[Source], normal: Source, share: float) -> Source:
    """A real lesion, smaller and fainter, in a normal scan with that scan's speckle."""

    def read(_: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = any_of(lesions, rng)
        zoom = rng.uniform(0.5, 1.1)
        left, top = (1 - zoom) * _SIZE[0] * rng.random(), _SIZE[1] * rng.uniform(0, 0.15)
        matrix = np.array([[zoom, 0, left], [0, zoom, top]])
        rgb = cv2.warpAffine(squash(rgb, _SIZE), matrix, _SIZE, borderMode=cv2.BORDER_REFLECT)
        labels = cv2.warpAffine(
            squash_labels(labels, _SIZE), matrix, _SIZE, flags=cv2.INTER_NEAREST
        )
        host = squash(any_of([normal], rng)[0], _SIZE).astype(np.float32)
        reach = 2 + rng.uniform(0.1, 0.35) * np.count_nonzero(labels) ** 0.5
        away = cv2.distanceTransform((labels == 0).view(np.uint8), cv2.DIST_L2, 3)
        cover = (1.5 - away / reach).clip(0, 1)
        rim = (cover > 0) & (labels == 0)
        gain = ((host[rim].sum() + 1) / (rgb[rim].sum() + 1)) ** 0.7
        return developed(blend(host, gain * rgb, cover * rng.uniform(0.65, 1))), labels

    return Source(_SYNTHETIC, read, _EXACT, share)


def synthetic_scans(share: float) -> Source:
    @cache
    def drawn(index: int) -> tuple[Rgb, Mask]:
        rgb, lesion = draw_scan((384, 320), np.random.default_rng([3, index]))
        return rgb, lesion.view(np.uint8)

    return Source(_SYNTHETIC, lambda index, _: drawn(index), _EXACT, share)
