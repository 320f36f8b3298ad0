"""Trains the shipped `surface` model."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb
from kanedge.data.folders import PhotoFolders
from kanedge.data.synthetic.texture import developed
from kanedge.io.resize import squash
from kanedge.models.checkpoint import Checkpoint
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.folders import folder_frames, outliers
from kanedge.tasks.images.sources import any_of, frames_of, samples_of
from kanedge.tasks.images.training import TrainingData, training_task_on
from kanedge.training.job import fit
from kanedge.training.loop import Schedule
from kanedge.training.recipes.pretrained import starting_model
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig, TrainingTask

_SETTINGS = {
    # Two such tiles cover a frame of 1130x460, with little to spare.
    "size": (384, 256),
    "needs_colour": False,
    "lesion": ("pitting",),
    # In such a frame, the first pits cover 0.006%.
    "grade_limits": (0.001, 0.5, 2.0),
}
_DESIGN = ModelConfig("upkan", settings=_SETTINGS, tile_scale=0.54)
_RING = np.ones((9, 9), np.uint8)


def _shading(rgb: Rgb, labels: Mask, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The frame's largest pit at `size`: how much it darkens the metal, and its cover."""
    outlines = cv2.findContours(labels, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    x, y, width, height = cv2.boundingRect(max(outlines, key=cv2.contourArea))
    metal = np.add(cv2.mean(rgb, cv2.dilate(labels, _RING) - labels)[:3], 1)
    box = np.s_[y : y + height, x : x + width]
    pit, cover = (squash(a[box].astype(np.float32), size) for a in (rgb, labels))
    return pit / metal, cover


def with_first_pits(frames: Source) -> Source:
    """Few frames show a pit as it begins. These get shrunken ones, on the flank that pits."""

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = (a.copy() for a in frames.read(index, rng))
        flank = cv2.mean(rgb, cv2.dilate(labels, _RING) - labels)[:3]
        smooth = cv2.blur(rgb, (7, 7))
        alike = cv2.inRange(smooth, np.subtract(flank, 7), np.add(flank, 7)) > 0
        places = np.argwhere((alike & (cv2.dilate(labels, _RING) == 0))[:-12, :-12])
        for y, x in rng.choice(places, rng.integers(2, 7)) if len(places) else ():
            width, height = (rng.uniform(3, 7) * rng.uniform(0.75, 1.4, 2)).round().astype(int)
            if not (donor := any_of([frames], rng))[1].any():
                continue
            shading, cover = _shading(*donor, (width, height))
            shading *= rng.uniform(0.62, 0.92) / shading.mean()
            patch = np.s_[y : y + height, x : x + width]
            rgb[patch] = developed(rgb[patch] * (1 + (shading - 1) * cover[..., None]))
            labels[patch] |= cover > 0.3
        return rgb, labels

    return replace(frames, read=read)


def surface_task(data: Path, start: Checkpoint | None, seed: int) -> TrainingTask:
    pitting = open_dataset(data / "pitting")
    found = TrainingData.opened([pitting], PhotoFolders(background=[data / "scenes"]))
    model = starting_model(_DESIGN, start, [pitting], seed)
    frames, spec = frames_of(pitting, model.spec), model.spec
    sources = [
        replace(frames, share=35),
        # By tile, so that a small pit counts as much as a large one.
        replace(frames, share=25, pooled=False),
        replace(with_first_pits(frames), share=32, pooled=False),
        replace(folder_frames(found.folders[0], spec), share=6, diseased=None),
        outliers(spec, [], share=2),
    ]
    task = training_task_on(model, TrainingData([pitting]), [samples_of(s, spec) for s in sources])
    return replace(task, files=found.files)


def train_surface(data: Path, out: Path, schedule: Schedule, start: Checkpoint | None) -> None:
    """`data` holds the folders pitting and scenes."""
    fit(surface_task(data, start, schedule.seed), schedule, out)
