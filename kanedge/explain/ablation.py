"""How much accuracy goes when a trained model's splines are switched off."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from kanedge.arrays import Array
from kanedge.explain.watching import ObservedLayer
from kanedge.layers import KANLayer
from kanedge.metrics.segmentation import class_score, overlap
from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.samples import Samples

Lines = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Ablation:
    labelled: bool
    """Otherwise the masks are compared with the whole model's own."""
    images: int
    dice: dict[str, dict[str, float | None]]
    """For each change, the pooled Dice of each class. The unchanged model comes first."""


@contextmanager
def splines_off(layer: KANLayer, lines: Lines | None = None) -> Iterator[None]:
    """Leave the layer its base function, and in the splines' place, `lines` or nothing."""

    def add_lines(_: nn.Module, inputs: tuple[Tensor, ...], y: Tensor) -> Tensor:
        if lines is None:
            return y
        slopes, offsets = (part.to(y) for part in lines)
        return y + (inputs[0].movedim(1, -1) @ slopes.T + offsets.sum(1)).movedim(-1, 1)

    learned = layer.weight.data
    layer.weight.data = torch.cat([learned[:, :1], torch.zeros_like(learned[:, 1:])], 1)
    try:
        with layer.register_forward_hook(add_lines):
            yield
    finally:
        layer.weight.data = learned


def ablate(
    model: ImagePredictor, layers: Mapping[str, ObservedLayer], samples: Samples
) -> Ablation:
    """`model` runs the network that holds `layers`. Nothing is trained again."""
    changes: dict[str, list[tuple[KANLayer, Lines | None]]] = {
        "as trained": [],
        "all splines off": [(s.layer, None) for s in layers.values()],
        "all splines made straight": [(s.layer, s.curves.spline_lines) for s in layers.values()],
    }
    if len(layers) > 1:
        changes |= {f"off in {name}": [(s.layer, None)] for name, s in layers.items()}
    match = ClassMatch(samples.dataset, model.spec) if samples.dataset else None
    names = match.names if match else model.spec.classes
    overlaps: dict[str, list[Array]] = {change: [] for change in changes}
    for sample in samples:
        if match and sample.truth is None:
            continue
        truth = sample.truth
        for change, switched in changes.items():
            with ExitStack() as stack:
                for layer, lines in switched:
                    stack.enter_context(splines_off(layer, lines))
                mask = model.predict_photo(sample.photo, sample.box).mask
            truth = mask if truth is None else truth
            found = match.in_set_classes(mask) if match else mask
            overlaps[change].append(overlap(truth, found, len(names)))
    stacked = {change: np.reshape(each, (-1, len(names), 2)) for change, each in overlaps.items()}
    dice = {
        change: {name: class_score(each[:, i]).dice for i, name in enumerate(names) if i}
        for change, each in stacked.items()
    }
    return Ablation(bool(match), len(overlaps["as trained"]), dice)
