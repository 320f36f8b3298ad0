"""Training a model of images: its sources, scores and calibration, and fine-tuning."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import subsample
from kanedge.compiler.validation.data import MOST_CALIBRATED, CalibrationData, ValidationSet
from kanedge.data.folders import PhotoFolder, PhotoFolders
from kanedge.errors import InputError
from kanedge.io.photos import Photo
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint
from kanedge.progress import say
from kanedge.tasks.images.calibration import Inputs, gather_from, labelled_set
from kanedge.tasks.images.comparison import Figure, lesions_kept, no_worse
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.evaluation.folders import score_photos, summed
from kanedge.tasks.images.folders import check_labels, folder_frames, outliers, readable
from kanedge.tasks.images.mark_limits import predictor_of, with_mark_limits
from kanedge.tasks.images.model_setup import untrained
from kanedge.tasks.images.provenance import trained_on
from kanedge.tasks.images.rehearsal import rehearsal
from kanedge.tasks.images.sources import any_of, frames_of, samples_of
from kanedge.tasks.images.spec import ImageSpec
from kanedge.training.loss import Segmenting
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig, TrainingTask
from kanedge.training.teacher import model_labelled

OUTLIERS = 0.04  # Synthetic frames to be marked unfamiliar, as a share of the real ones.
_MOST_VALIDATED = 200
_FORGOTTEN = 20  # points of IoU on synthetic lesions, which fine-tuning may lose


@dataclass(frozen=True)
class TrainingData:
    datasets: list[Dataset]
    folders: list[PhotoFolder] = field(default_factory=list)
    left_out: bool = False

    @classmethod
    def opened(cls, datasets: list[Dataset], folders: PhotoFolders) -> "TrainingData":
        listed = folders.listed("train")
        usable = list(map(readable, listed))
        return cls(datasets, usable, usable != listed or any(d.left_out for d in datasets))

    @property
    def files(self) -> list[Path]:
        labelled = [path for d in self.datasets for e in d.train for path in (e.image, *e.masks)]
        return labelled + [path for folder in self.folders for path in folder.photos]

    @property
    def familiar(self) -> list[Path]:
        """The photos that show what the model is for."""
        labelled = [example.image for d in self.datasets for example in d.train]
        return labelled + [p for f in self.folders if f.label != "background" for p in f.photos]


def _figures(model: Checkpoint, data: TrainingData) -> list[Figure]:
    """On the sets' val splits, and on the photos that have no masks."""
    predictor, figures = predictor_of(model), []
    for dataset in (d for d in data.datasets if d.val):
        some = subsample(dataset.val, _MOST_VALIDATED)
        for name, score in list(evaluate(predictor, dataset, some).classes.items())[1:]:
            if score.iou is not None and score.dice_per_image is not None:
                figures.append(Figure(f"{dataset.name} {name} IoU", score.iou))
                if not model.spec.lesion:
                    figures.append(
                        Figure(f"{dataset.name} {name} Dice per image", score.dice_per_image)
                    )
    known = [f for f in data.folders if f.label != "unlabelled"]
    known = [
        replace(f, photos=subsample(f.photos, _MOST_VALIDATED // len(known) + 1)) for f in known
    ]
    for label, found in summed(score_photos(predictor, known)).labels.items():
        if label == "diseased":
            figures.append(Figure("disease found", found.found_pct))
        elif label == "healthy":  # A mark on such a photo is no success either.
            wrong = found.found_pct + found.unmeasured_pct
            figures.append(Figure("false alarms or marks on healthy photos", wrong, rises=False))
        else:
            figures.append(Figure("false alarms on background", found.found_pct, rises=False))
    return figures


def _calibration(spec: ImageSpec, data: TrainingData, sources: list[Source]) -> CalibrationData:
    """Without masks to say that real photos hold lesions, the gate also sees those of `sources`."""
    if not sources:
        return gather_from(Inputs(spec), data.datasets, None)
    inputs, rng = Inputs(spec), np.random.default_rng(0)
    odds = np.array([source.share for source in sources])
    drawn = rng.choice(len(sources), MOST_CALIBRATED + MOST_CALIBRATED // 2, p=odds / odds.sum())
    frames = (any_of([sources[index]], rng)[0] for index in drawn)
    images = [inputs.unlabelled(Photo(rgb, (rgb.shape[1], rgb.shape[0])), rng) for rgb in frames]
    sets = [labelled_set(dataset, inputs) for dataset in data.datasets]
    sets.append(ValidationSet("training photos", images[MOST_CALIBRATED:]))
    return CalibrationData(images[:MOST_CALIBRATED], sets)


def training_task_on(
    model: Checkpoint, data: TrainingData, sources: list[Source], **objective: Any
) -> TrainingTask:
    """`objective` has further arguments of `Segmenting`."""
    spec = model.spec
    say(f"Classes: {', '.join(spec.classes)}. Severity counts: {', '.join(spec.lesion) or 'none'}")
    weighs = registry.find(str(model.architecture)).weighs_classes
    lesion = spec.indices(spec.absent_if_healthy)

    def finished() -> Checkpoint:
        seen = spec.updated(trained_on=trained_on(data.datasets, spec.trained_on))
        return with_mark_limits(replace(model, spec=seen), data.familiar)

    return TrainingTask(
        model,
        data.files,
        sources,
        Segmenting(sources, weighs, lesion=lesion, scores_familiarity=True, **objective),
        lambda: {figure.name: figure.value for figure in _figures(model, data)},
        finished,
        partial(_calibration, spec, data, sources if data.folders else []),
        data.left_out,
    )


def _fine_tuning(
    model: Checkpoint, data: TrainingData, frames: list[Source], labelled: set[str]
) -> TrainingTask:
    """Of a model that keeps its classes. It rehearses lesions, and is compared with its start."""
    spec, start = model.spec, replace(model, network=copy.deepcopy(model.network).eval())
    relearns = bool(labelled & set(spec.lesion))  # Then the user's masks say what a lesion is.
    own, rehearsed = [source for source in frames if source.familiar], []
    if spec.lesion:
        share = sum(source.share for source in frames) * (0.2 if relearns else 1)
        rehearsed = rehearsal(own, predictor_of(start), share)
    kept = cache(partial(lesions_kept, rehearsed, predictor_of(start)))

    def figures(tried: Checkpoint) -> list[Figure]:
        found = _figures(tried, data)
        if rehearsed:
            iou = kept()(predictor_of(tried))
            found.append(
                Figure("synthetic lesions kept, IoU", iou, 100 if relearns else _FORGOTTEN)
            )
        return found

    sources = [samples_of(source, spec) for source in frames + rehearsed]
    holds = bool(rehearsed) or labelled < set(spec.classes[1:])
    task = training_task_on(
        model,
        data,
        sources,
        reference=start.network if holds else None,
        conservative=bool(rehearsed) and not relearns,
    )
    return replace(
        task,
        calibration_data=task.calibration_data
        if relearns or not rehearsed
        else partial(_calibration, spec, data, frames + rehearsed),
        checked=lambda trained: no_worse(trained, replace(start, spec=trained.spec), figures),
    )


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    data = TrainingData.opened([open_dataset(folder) for folder in folders], config.folders)
    model = untrained(config, data.datasets, seed)
    check_labels(config.folders, spec := model.spec)
    frames = [frames_of(dataset, spec) for dataset in data.datasets]
    frames += [folder_frames(folder, spec) for folder in data.folders]
    if config.teacher:
        if spec.tiling:
            raise InputError("the teacher sees whole frames, so a model with tiles cannot have one")
        frames = model_labelled(frames, spec.indices(spec.absent_if_healthy), config.teacher, seed)
    frames.append(outliers(spec, frames[:], OUTLIERS * sum(source.share for source in frames)))
    if config.start and config.start.spec.classes == spec.classes:
        labelled = {name for d in data.datasets for name in d.named_like(spec.classes).classes[1:]}
        return _fine_tuning(model, data, frames, labelled)
    return training_task_on(model, data, [samples_of(source, spec) for source in frames])
