"""Training a model of images: its classes, tiles and scores, from the labelled folders."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import subsample
from kanedge.errors import InputError
from kanedge.io.photos import read_photo
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import say
from kanedge.tasks.images.calibration import Inputs, gather_from
from kanedge.tasks.images.dataset import Dataset, open_dataset
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.lesion_sizes import LesionSizes, lesion_sizes
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.provenance import trained_on
from kanedge.tasks.images.quality import appearance, learn_familiar, sharpness
from kanedge.tasks.images.screening import is_grey
from kanedge.tasks.images.sources import dataset_source
from kanedge.tasks.images.spec import Features, ImageSpec, spec_for
from kanedge.tasks.images.texture import texture
from kanedge.training.loss import Segmenting
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig, TrainingTask

_MOST_VALIDATED, _MOST_FAMILIAR, _MOST_TILED = 200, 300, 100
_LEAST_TILE = 64
_LEAST_GAIN = 1.5  # Tiles show a lesion at least so much wider than a squashed frame would.
_LESION_PX = 9  # Three lesions in four are at least this wide in a tile.


def _classes(datasets: list[Dataset], start: Checkpoint | None) -> tuple[str, ...]:
    known = start.spec.classes if start else ()
    named = [d.named_like(known) for d in datasets]
    if start and (nameless := [d.folder for d in named if not d.named]):
        raise InputError(
            f"{nameless[0]} needs a classes.txt, to match its classes to the model's: "
            f"{', '.join(known)}"
        )
    lists = [d.classes for d in named if d.named] or [d.classes for d in named]
    names = [name for classes in sorted(lists, key=len, reverse=True) for name in classes[1:]]
    return known if set(names) <= set(known[1:]) else ("background", *dict.fromkeys(names))


def _scale_for(sizes: LesionSizes) -> float:
    squashed = (np.prod(sizes.input_size) / np.prod(sizes.frame)) ** 0.5
    return float(max(_LESION_PX / sizes.source_px[1], _LEAST_GAIN * squashed))


def _tiled(spec: ImageSpec, datasets: list[Dataset], scale: float | None) -> ImageSpec:
    if scale is None and min(spec.size) >= _LEAST_TILE:
        measured = (
            lesion_sizes(d.named_like(spec.classes), spec.size, spec.lesion) for d in datasets
        )
        if small := [sizes for sizes in measured if sizes.too_small]:
            scale = round(min(1, max(map(_scale_for, small))), 2)
            say(
                f"Lesions are too small to see at {spec.size[0]}x{spec.size[1]}, so "
                f"frames are scaled by {scale} and tiled. --tile-scale 0 turns that off."
            )
    tiling = {"scale": scale, "overlap": min(48, min(spec.size) // 4)} if scale else None
    return ImageSpec.checked("settings", spec.model_dump() | {"tiling": tiling})


def spec_settings(config: ModelConfig, inherited: dict[str, Any]) -> dict[str, Any]:
    """The spec's fields: the user's, over those of the architecture or the model to start from."""
    settings = inherited | ({} if config.start else config.entry.settings) | config.given
    if len(settings.get("size", ())) == 1:
        settings["size"] *= 2
    return settings


def untrained(config: ModelConfig, datasets: list[Dataset], seed: int) -> Checkpoint:
    start, classes = config.start, _classes(datasets, config.start)
    sample = [
        d.read(e, (64, 64))[0].rgb for d in datasets for e in d.train[:: len(d.train) // 8 + 1]
    ]
    inherited: dict[str, Any] = {"needs_colour": sum(map(is_grey, sample)) <= len(sample) / 4}
    if start:
        roles = set() if classes == start.spec.classes else {"host", "lesion"}
        inherited = start.spec.model_dump(exclude={"classes", *roles}) | inherited
    spec = spec_for(classes, **spec_settings(config, inherited))
    if config.tile_scale is not None or not spec.tiling:
        spec = _tiled(spec, datasets, config.tile_scale)
    return config.built(spec, seed)


def with_familiar(model: Checkpoint, datasets: list[Dataset]) -> Checkpoint:
    """The model with a note of how its training images look."""
    spec, seen, sharpnesses = model.spec, [], []
    features: Features = "colour" if spec.needs_colour else "texture"
    predictor = ImagePredictor(spec, TorchBackend(model.network, spec))
    for dataset in datasets:
        for example in subsample(
            dataset.train, (_MOST_TILED if spec.tiling else _MOST_FAMILIAR) // len(datasets)
        ):
            photo = read_photo(example.image, spec.decode_size)
            result = predictor.predict_photo(photo)
            shown = result.pixels, result.network_mask, spec
            seen.append(appearance(*shown) if spec.needs_colour else texture(result.pixels))
            sharpnesses.append(sharpness(*shown))
    familiar = learn_familiar(np.array(seen), features, sharpnesses)
    return replace(model, spec=spec.model_copy(update={"familiar": familiar}))


def _validate(model: Checkpoint, datasets: list[Dataset]) -> dict[str, float]:
    predictor = ImagePredictor(model.spec, TorchBackend(model.network, model.spec))
    scores = {}
    for dataset in (d for d in datasets if d.val):
        some = subsample(dataset.val, _MOST_VALIDATED)
        for name, score in list(evaluate(predictor, dataset, some).classes.items())[1:]:
            if score.iou is not None and score.dice_per_image is not None:
                scores[f"{dataset.name} {name} IoU"] = score.iou
                if not model.spec.lesion:
                    scores[f"{dataset.name} {name} Dice per image"] = score.dice_per_image
    return scores


def training_task_on(
    model: Checkpoint, datasets: list[Dataset], sources: list[Source] | None = None
) -> TrainingTask:
    """`sources` replace the sets' training images."""
    spec = model.spec
    sources = sources or [dataset_source(dataset, spec) for dataset in datasets]
    labelled = {name for d in datasets for name in d.named_like(spec.classes).classes[1:]}
    say(f"Classes: {', '.join(spec.classes)}. Severity counts: {', '.join(spec.lesion) or 'none'}")
    forgettable = labelled < set(spec.classes[1:])
    weighs = registry.find(str(model.architecture)).weighs_classes

    def finished() -> Checkpoint:
        seen = spec.updated(trained_on=trained_on(datasets, spec.trained_on))
        return with_familiar(replace(model, spec=seen), datasets)

    return TrainingTask(
        model,
        [path for d in datasets for e in d.train for path in (e.image, *e.masks)],
        sources,
        Segmenting(sources, weighs, model.network if forgettable else None),
        partial(_validate, model, datasets),
        finished,
        partial(gather_from, Inputs(spec), datasets, None),
        any(dataset.left_out for dataset in datasets),
    )


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    datasets = [open_dataset(folder) for folder in folders]
    return training_task_on(untrained(config, datasets, seed), datasets)
