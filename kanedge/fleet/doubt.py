"""How unsure a model was of a frame, and whether the frame may be shown to anyone."""

import numpy as np

from kanedge.io.frames import Frame
from kanedge.tasks.images.result import Result

_GRID = 64  # Logits are sampled about this finely.
_LEAST_AREA = 0.02  # of the frame. Doubt over a few pixels counts for little.
_GREY_LEVELS = 6


def may_be_scan(frame: Frame, result: Result) -> bool:
    """Only a colour model with a host class is known to look at plants."""
    spec = result.spec
    if frame.alias or not (spec.host and spec.needs_colour):
        return True
    if not result.reason and "unfamiliar" not in result.quality:
        return False
    # A scan that is given to such a model by mistake is mostly grey, even with Doppler's colours.
    return bool(np.mean(np.ptp(result.pixels[::8, ::8], axis=2) <= _GREY_LEVELS) > 0.5)


def doubt(result: Result) -> float:
    """From 0 to 1: half for an unfamiliar frame, and half for undecided leaf and lesion.

    A blurred or badly exposed frame gets 0, since its fault is the camera's.
    """
    if result.logits is None or set(result.quality) - {"unfamiliar"}:
        return 0.0
    step = max(1, result.logits.shape[1] // _GRID)
    logits = result.logits[:, ::step, ::step]
    odds = np.exp(logits - logits.max(0))
    chances = odds / odds.sum(0)
    leaf, lesion = 1 - chances[0], chances[result.spec.indices(result.spec.lesion)].sum(0)
    undecided = [
        np.minimum(chance, 1 - chance).sum() / max(chance.sum(), _LEAST_AREA * chance.size)
        for chance in (leaf, lesion)
    ]
    return float(np.mean(undecided) + ("unfamiliar" in result.quality)) / 2
