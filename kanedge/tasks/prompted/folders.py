"""Photos that are no scan, from which a prompted model learns what to mark as unfamiliar."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb
from kanedge.data.folders import PhotoFolder
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.images.folders import folder_frames, outliers
from kanedge.tasks.prompted.sources import CHANGES, as_drawn
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.sources import Source

_REAL, _SYNTHETIC = 0.12, 0.03  # as shares of the labelled views


def _views(frames: Source, spec: PromptedSpec) -> Source:
    """Boxes anywhere on frames that are no scan. What is outlined in them is left open."""

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        grey = cv2.cvtColor(frames.read(index, rng)[0], cv2.COLOR_RGB2GRAY)
        side = np.array(grey.shape) * rng.uniform(0.12, 0.6) * rng.uniform(0.7, 1.3, 2)
        top, left = ((grey.shape - side) * rng.random(2)).astype(int)
        patch = np.zeros(grey.shape, bool)
        patch[top : top + int(side[0]) + 1, left : left + int(side[1]) + 1] = True
        pixels, labels = CHANGES.prompted(grey, patch, spec, rng)
        return pixels, np.full_like(labels, IGNORE)

    return replace(frames, read=read, vary=as_drawn, diseased=None)


def outlier_sources(folders: list[PhotoFolder], spec: PromptedSpec, share: float) -> list[Source]:
    """`share` is that of the labelled views."""
    real = [replace(folder_frames(f, spec), share=_REAL * share / len(folders)) for f in folders]
    return [_views(frames, spec) for frames in (*real, outliers(spec, [], _SYNTHETIC * share))]
