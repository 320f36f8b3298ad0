"""What a fine-tuned model goes on seeing, so that it does not forget: synthetic lesions.

The data that the model first learned from is not at hand. These frames have no labels of their
own, so the loss holds the model to what it said of them before.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb
from kanedge.data.synthetic.leaves import draw_leaves
from kanedge.data.synthetic.lesions import paint_lesions, paint_mottling
from kanedge.data.synthetic.texture import blend, clouds, developed, noise
from kanedge.io.resize import squash
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.images.folders import synthetic_scene
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.training.sources import Source

_SIZE = (256, 256)
_LEAVES = 64
_MOST_PAINTED = 200  # of a source's frames
_COVERED = 40  # grey levels by which paint must change a pixel to hide it


def with_lesions(frames: Source, start: ImagePredictor) -> Source:
    """The user's own frames with lesions painted on. Their labels hold everywhere else."""
    spec, margin = start.spec, np.ones((9, 9))

    @cache
    def frame(index: int) -> tuple[Rgb, Mask, Array, Array]:
        rgb, codes = frames.read(index, np.random.default_rng(index))
        found = start.predict(rgb).mask
        alarms = cv2.dilate(np.isin(found, spec.indices(spec.lesion)).view(np.uint8), margin)
        return rgb, codes, (found > 0) | (not spec.host), alarms > 0

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, codes, tissue, alarms = frame(index)
        paint = paint_mottling if spec.host and rng.random() < 0.5 else paint_lesions
        picture, spots = paint(rgb, tissue, rng)
        # A false alarm that shows through the paint must not be rehearsed as a lesion.
        covered = ~alarms | (cv2.absdiff(picture, rgb).max(2) > _COVERED)
        painted = (cv2.dilate(spots.view(np.uint8), margin) > 0) & covered
        return picture, np.where(painted, IGNORE, codes)

    return replace(frames, count=min(frames.count, _MOST_PAINTED), read=read, diseased=None)


@cache
def _leaf(index: int) -> tuple[Rgb, Mask]:
    rng = np.random.default_rng([4, index])
    return draw_leaves(_SIZE, [rng.choice([0, 0, 20 * rng.random()])], rng)


def synthetic_leaves(classes: int) -> Source:
    """Of any texture and state of health, on scenery or a plain ground. Some frames have none."""

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        ground = synthetic_scene(int(rng.integers(_LEAVES))).astype(np.float32)
        if rng.random() < 0.6:
            grain = rng.uniform(0, 10) * noise(_SIZE, 1.5, rng) + 6 * noise(_SIZE, 200, rng)
            ground[:] = grain[..., None] + rng.uniform(70, 235) + rng.uniform(-10, 10, 3)
        if rng.random() < 0.9:
            rgb, mask = _leaf(index)
            edge = int(rng.integers(50))
            rgb, mask = (a[edge : _SIZE[1] - edge, edge : _SIZE[0] - edge] for a in (rgb, mask))
            rgb, leaf = squash(rgb, _SIZE), squash_labels(mask, _SIZE) > 0
            rgb = paint_lesions(rgb, leaf, rng)[0] if rng.random() < 0.85 else rgb
            relief = 1 + rng.uniform(0.03, 0.2) * clouds(_SIZE, rng.uniform(0.7, 1.2), rng)
            shadow = np.roll(leaf, rng.integers(-14, 15, 2), (0, 1)).astype(np.float32)
            ground *= 1 - rng.random() * cv2.blur(shadow, (7, 7))[..., None]
            paler = blend(
                rgb.astype(np.float32), np.array(150, np.float32), np.array(rng.uniform(0, 0.4))
            )
            ground = blend(ground, paler * relief[..., None], leaf.astype(np.float32))
        return developed(ground), np.full(_SIZE[::-1], IGNORE, np.uint8)

    return Source(_LEAVES, read, np.ones((256, classes), bool), 1, familiar=None)


def rehearsal(own: list[Source], start: ImagePredictor, share: float) -> list[Source]:
    """Sources that weigh `share` in all. `own` are the user's frames that show something."""
    spec = start.spec
    painted = 0.7 * share if spec.host else share
    total = sum(source.share for source in own)
    sources = [replace(with_lesions(s, start), share=painted * s.share / total) for s in own]
    if spec.host:
        sources.append(replace(synthetic_leaves(len(spec.classes)), share=share - painted))
    return sources
