"""A fine-tuned model beside the one that it started from. It must not be worse."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from kanedge.arrays import Rgb
from kanedge.metrics.segmentation import IGNORE
from kanedge.models.checkpoint import Checkpoint
from kanedge.progress import say
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.training.sources import Source

_PROBES = 60
_STEPS = (1, 0.7, 0.45, 0.25)  # of the way from the starting weights to the trained ones


@dataclass(frozen=True)
class Figure:
    """In percent."""

    name: str
    value: float
    tolerance: float = 3
    """By how many points it may worsen."""
    rises: bool = True
    """Whether higher is better."""

    def worse_than(self, before: "Figure") -> bool:
        return (before.value - self.value) * (1 if self.rises else -1) > self.tolerance


def lesions_kept(
    rehearsed: list[Source], start: ImagePredictor
) -> Callable[[ImagePredictor], float]:
    """Gives the IoU of a model's lesions with those that `start` finds, on synthetic ones."""
    lesion, probes = start.spec.indices(start.spec.lesion), []

    def found(model: ImagePredictor, rgb: Rgb) -> np.ndarray:
        return np.isin(model.predict(rgb).mask, lesion)

    for index in range(_PROBES):
        source, rng = rehearsed[index % len(rehearsed)], np.random.default_rng([5, index])
        rgb, codes = source.read(int(rng.integers(source.count)), rng)
        probes.append((rgb, codes == IGNORE, found(start, rgb) & (codes == IGNORE)))

    def kept(model: ImagePredictor) -> float:
        pairs = [(found(model, rgb) & painted, before) for rgb, painted, before in probes]
        # By image, or a few dead leaves would hide the loss of every small spot.
        each = [(now & was).sum() / (now | was).sum() for now, was in pairs if was.sum() > 20]
        return 100 * float(np.mean(each)) if each else 100

    return kept


def no_worse(
    trained: Checkpoint, start: Checkpoint, figures: Callable[[Checkpoint], list[Figure]]
) -> tuple[Checkpoint, str | None]:
    """The model nearest to `trained`, on the way from `start`, that loses nothing that matters.

    If there is none, it gives `trained` and what that has lost.
    """
    before, old, new = figures(start), start.network.state_dict(), trained.network.state_dict()
    losses: list[str] = []
    for step in _STEPS:
        model = replace(trained, network=copy.deepcopy(trained.network))
        model.network.load_state_dict(
            {k: torch.lerp(old[k], v, step) if v.is_floating_point() else v for k, v in new.items()}
        )
        pairs = list(zip(before, figures(model), strict=True))
        lines = [f"{was.name}: {was.value:.1f} before, {now.value:.1f} after" for was, now in pairs]
        lost = [line for line, (was, now) in zip(lines, pairs, strict=True) if now.worse_than(was)]
        if not lost:
            if losses:
                say(f"Training made it worse ({losses[0]}), so {step:.0%} of the change is kept")
            say("\n".join(["Beside the model that it started from, in percent:", *lines]))
            return model, None
        losses.append("; ".join(lost))
    return trained, losses[0]
