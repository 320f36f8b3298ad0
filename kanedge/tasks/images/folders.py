"""Photos with no masks as sources of training samples, and synthetic frames to be marked."""

from dataclasses import replace
from functools import cache

import numpy as np
from numpy.random import Generator

from kanedge.arrays import Mask, Rgb, Size
from kanedge.data.folders import PhotoFolder, PhotoFolders
from kanedge.data.synthetic.scenery import scenery
from kanedge.data.synthetic.texture import developed
from kanedge.data.unlabelled import read_each
from kanedge.errors import InputError
from kanedge.io.photos import Photo, read_photo
from kanedge.metrics.segmentation import IGNORE
from kanedge.tasks.images.sources import Frames, any_of
from kanedge.tasks.images.spec import ImageSpec
from kanedge.training.sources import Source

_DISEASED = {"healthy": False, "background": False, "diseased": True}
_SCENES, _SCENE_SIZE = 200, (256, 256)


def check_labels(folders: PhotoFolders, spec: ImageSpec) -> None:
    if (folders.healthy or folders.diseased) and not spec.absent_if_healthy:
        raise InputError("--healthy and --diseased need a model with a lesion class")
    if (folders.diseased or folders.unlabelled) and spec.tiling:
        raise InputError(
            "a model with tiles cannot learn from --diseased or --unlabelled: "
            "which tile holds a lesion is not known"
        )


def readable(folder: PhotoFolder) -> PhotoFolder:
    """Without the files that cannot be used, which are named."""
    if not (photos := [path for path, photo in read_each(folder.photos, (16, 16)) if photo]):
        raise InputError(f"--{folder.label} {folder.path}: none of its images can be used")
    return replace(folder, photos=photos)


def folder_frames(folder: PhotoFolder, spec: ImageSpec) -> Source:
    """Every pixel has code 0, which allows whatever the folder's label does."""
    allowed = np.ones((256, len(spec.classes)), bool)
    if folder.label == "healthy":
        allowed[0, spec.indices(spec.absent_if_healthy)] = False
    if folder.label == "background":
        allowed[0, 1:] = False

    def read(index: int, least: Size | None) -> tuple[Photo, Mask]:
        return read_photo(folder.photos[index], least), np.zeros((1, 1), np.uint8)

    count = len(folder.photos)
    return Source(
        count,
        Frames.for_spec(read, spec),
        allowed,
        0.6 * count**0.5,  # A mask teaches more.
        diseased=_DISEASED.get(folder.label),
        familiar=folder.label != "background",
    )


@cache
def synthetic_scene(index: int) -> Rgb:
    return developed(scenery(_SCENE_SIZE, np.random.default_rng([1, index])))


def outliers(spec: ImageSpec, own: list[Source], share: float) -> Source:
    """Synthetic scenery, and a colour model's `own` frames with their channels swapped round."""

    def read(_: int, rng: Generator) -> tuple[Rgb, Mask]:
        if spec.needs_colour and rng.random() < 0.4:
            rgb = np.roll(any_of(own, rng)[0], rng.choice([1, 2]), 2)
        else:
            rgb = synthetic_scene(int(rng.integers(_SCENES)))
        return rgb, np.full(rgb.shape[:2], IGNORE, np.uint8)

    return Source(1, read, np.ones((256, len(spec.classes)), bool), share, familiar=False)
