"""E-BayesSAM's channels: what each adds to the lesion's logit, and where."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch

from kanedge.arrays import Array, Rgb
from kanedge.io.resize import part
from kanedge.models.forward import through_trunk
from kanedge.models.sam.bayes import BayesSAM
from kanedge.reports.pictures import data_uri, fitted
from kanedge.tasks.images.samples import Samples
from kanedge.tasks.prompted.moments import sigmoid_moments
from kanedge.tasks.prompted.prompts import prompts, view, window
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.adaptation.channels import Channel, rank_channels

_FOR, _AGAINST, _SIDE = (181, 35, 46), (42, 111, 176), 200


@dataclass(frozen=True)
class ChannelMaps:
    """Ranked over all of the images, and drawn for the first."""

    name: str
    images: int
    overview: dict[str, str]
    maps: list[tuple[Channel, float, float, str]]
    """Each channel with its weight, its sigma and its picture."""
    full_scale: float
    """The logit at which a map's colour is deepest."""


def _shaded(values: Array, full_scale: float, like: Rgb) -> str:
    """Red for the lesion and blue against. The square root keeps weak channels visible."""
    size = fitted(like.shape[1], like.shape[0], _SIDE)
    share = cv2.resize(values, size)[..., None] / max(full_scale, 1e-9)
    depth = np.sqrt(np.abs(share).clip(0, 1))
    return data_uri((255 + depth * (np.where(share > 0, _FOR, _AGAINST) - 255)).astype(np.uint8))


@torch.no_grad()
def channel_maps(network: BayesSAM, samples: Samples) -> ChannelMaps:
    spec, trunks, first = samples.spec.as_kind(PromptedSpec), [], None
    for sample in samples:
        prompt = prompts(sample.photo.size, sample.box)[0]
        trunks.append(through_trunk(network, spec, view(sample.photo.rgb, prompt, spec)))
        first = first or (sample, prompt)
    assert first is not None
    (sample, prompt), (tokens, features) = first, trunks[0]
    weights, maps = network.head.hypernetwork(tokens[:, 0])[0], network.maps(features)[0]
    added, sigma = (weights[:, None, None] * maps).numpy(), network.head.sigma
    deviation = (sigma[:, None, None] * maps).square().sum(0).sqrt().numpy()
    boxed = sample.photo.rgb.copy()
    x0, y0, x1, y1 = prompt.box
    cv2.rectangle(boxed, (x0, y0), (x1 - 1, y1 - 1), (255, 210, 0), 1 + (x1 - x0) // 150)
    seen = part(boxed, window(prompt, sample.photo.size, spec))
    logit, scale = added.sum(0), float(np.abs(added).max())
    spread = sigmoid_moments(logit, deviation)[1]
    overview = {
        "what the model sees, with its box": data_uri(cv2.resize(seen, fitted(*seen.shape[1::-1]))),
        f"the logit, up to {abs(logit).max():.3g}": _shaded(logit, abs(logit).max(), seen),
        f"the probability's standard deviation, up to {spread.max():.2g}": _shaded(
            spread, spread.max(), seen
        ),
    }
    ranked = rank_channels(network, *map(torch.cat, zip(*trunks, strict=True)))
    each = [
        (c, float(weights[c.index]), float(sigma[c.index]), _shaded(added[c.index], scale, seen))
        for c in ranked
    ]
    return ChannelMaps(sample.name, len(trunks), overview, each, scale)
