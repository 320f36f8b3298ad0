"""The model that training starts with: its classes, tiles and input, from the labelled sets."""

from typing import Any

import numpy as np

from kanedge.errors import InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.progress import say
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.lesion_sizes import LesionSizes, lesion_sizes
from kanedge.tasks.images.screening import is_grey
from kanedge.tasks.images.spec import ImageSpec, spec_for
from kanedge.training.task import ModelConfig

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
    inherited: dict[str, Any] = {"unfamiliar_above": 0.0}
    if start:
        roles = set() if classes == start.spec.classes else {"host", "lesion"}
        inherited |= start.spec.model_dump(exclude={"classes", *roles}, exclude_none=True)
        inherited["familiar"] = None
    if sample and not inherited.get("grey"):
        inherited["needs_colour"] = sum(map(is_grey, sample)) <= len(sample) / 4
    spec = spec_for(classes, **spec_settings(config, inherited))
    if datasets and (config.tile_scale is not None or not spec.tiling):
        spec = _tiled(spec, datasets, config.tile_scale)
    spec = spec.updated(grey=not (spec.needs_colour or spec.lesion or spec.tiling))
    return config.built(spec, seed)
