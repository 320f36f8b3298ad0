"""Trains the shipped `ultrasound` model, and the detector that proposes boxes for it."""

from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import stats

from kanedge.arrays import Mask, Rgb, Size, subsample
from kanedge.compiler.validation.gate import Limits
from kanedge.data.folders import PhotoFolder, PhotoFolders
from kanedge.models.checkpoint import Checkpoint, save_checkpoint
from kanedge.progress import say
from kanedge.tasks.images.augment import vary_photo
from kanedge.tasks.images.calibration import gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.folders import folder_frames, outliers
from kanedge.tasks.images.resize import as_grey
from kanedge.tasks.images.sources import frames_of, in_parts
from kanedge.tasks.images.training import TrainingData, training_task_on
from kanedge.tasks.prompted import training as prompted
from kanedge.tasks.prompted.augment import Changes
from kanedge.tasks.prompted.calibration import BoxedInputs
from kanedge.tasks.prompted.intervals import between_sites, with_interval
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.adaptation.job import adapt
from kanedge.training.adaptation.scans import MOST_SCANS, boxed_scans
from kanedge.training.job import fit, store, train
from kanedge.training.loop import Schedule
from kanedge.training.recipes.pretrained import load_encoder, starting_model
from kanedge.training.recipes.scan_sources import synthetic_scans, transplanted
from kanedge.training.task import ModelConfig, TrainingTask

_CLASSES = ("background", "lesion")
_FINDER = ModelConfig(
    "upkan", {"bottlenecks": 4}, {"needs_colour": False, "lesion": ()}, tile_scale=0
)
_SCANNERS = Changes(10, (0.75, 1.45), (0.6, 1.5), 0.05, (0.003, 0.04), screens=0.7)
_NO_SCANS = ("scenes", "canopy", "plantdoc", "pitting", "bean", "potato")


def lesion_sets(data: Path, names: tuple[str, ...] = ("busi", "bus-uclm")) -> list[Dataset]:
    """Each set's train/ alone, split again, so that nothing is fitted on val/."""
    sets = [open_dataset(data / name).named_like(_CLASSES) for name in names]
    return [replace(d, examples=d.train) for d in sets]


def other_photos(data: Path) -> PhotoFolder:
    listed = PhotoFolders(background=[data / name for name in _NO_SCANS]).listed("train")
    return PhotoFolder(data, "background", [p for f in listed for p in subsample(f.photos, 300)])


def train_base(
    data: TrainingData, out: Path, schedule: Schedule, start: Checkpoint | None = None
) -> Checkpoint[PromptedSpec]:
    model = prompted.untrained(ModelConfig("bayes-sam", start=start), schedule.seed)
    if not start:
        load_encoder(model)
    return train(prompted.training_task_on(model, data), schedule, out)


def _beside(out: Path, own: Dataset) -> Path:
    return out.with_suffix(f".{own.name}.safetensors")


def left_out_hospitals(sets: list[Dataset], out: Path, schedule: Schedule) -> float:
    """`AreaInterval.between_sites`, from a model of each hospital that is tried at the other."""
    lacking = [
        between_sites(train_base(TrainingData([own]), _beside(out, own), schedule), other)
        for own, other in permutations(sets)
    ]
    say(f"Between hospitals, the interval lacks {' and '.join(f'{x:.3f}' for x in lacking)}")
    # So few hospitals give only a rough spread, and Student's t allows for that.
    widening = stats.t.ppf(0.95, len(lacking)) / stats.norm.ppf(0.95)
    return round(float(widening * np.sqrt(np.mean(np.square(lacking)))), 3)


def pruned(
    base: Checkpoint[PromptedSpec], sets: list[Dataset], between: float
) -> Checkpoint[PromptedSpec]:
    """Adapted and pruned, with its interval fitted afresh."""
    scans = [scan for dataset in sets for scan in boxed_scans(dataset, MOST_SCANS)]
    model = adapt(base, scans, channels=4, minutes=10, limits=Limits()).model
    return with_interval(model, sets, between)


def train_ultrasound(data: Path, out: Path, schedule: Schedule, start: Checkpoint | None) -> None:
    """The unadapted model is kept beside `out`."""
    sets = lesion_sets(data)
    between = left_out_hospitals(sets, out, schedule)
    base = train_base(TrainingData(sets, [other_photos(data)]), out, schedule, start)
    save_checkpoint(base, out.with_suffix(".base.safetensors"))
    model = pruned(base, sets, between)
    store(model, partial(gather_from, BoxedInputs(model.spec), sets, None), out)


def _as_a_scan(rgb: Rgb, labels: Mask, size: Size, rng: Generator) -> tuple[Rgb, Mask]:
    """Half get a scan's changes, so that those do not tell the two apart."""
    rgb, labels = (_SCANNERS.frame if rng.random() < 0.5 else vary_photo)(rgb, labels, size, rng)
    return as_grey(rgb), labels


def finder_task(data: Path, start: Checkpoint | None, seed: int) -> TrainingTask:
    names = "busi", "bus-uclm", "busi-normal"
    sets = [open_dataset(data / name).named_like(_CLASSES) for name in names]
    model = starting_model(_FINDER, start, sets[:2], seed)
    busi, uclm, normal = (frames_of(dataset, model.spec) for dataset in sets)
    scans = [
        replace(busi, share=49),
        replace(uclm, share=22),
        replace(normal, share=17, diseased=False),
        transplanted([busi, uclm], normal, share=6),
        synthetic_scans(share=1),
    ]
    others = [
        replace(
            in_parts(folder_frames(other_photos(data), model.spec), 0.12), share=25, diseased=None
        ),
        outliers(model.spec, [], share=1),
    ]
    sources = [replace(source, vary=_SCANNERS.frame, pooled=False) for source in scans]
    sources += [replace(source, vary=_as_a_scan) for source in others]
    return training_task_on(model, TrainingData(sets[:2]), sources)


def train_finder(data: Path, out: Path, schedule: Schedule, start: Checkpoint | None) -> None:
    fit(finder_task(data, start, schedule.seed), schedule, out)
