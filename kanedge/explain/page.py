"""`kanedge explain`: from a checkpoint and some images to one page."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch

from kanedge.errors import InputError
from kanedge.explain.ablation import Ablation, ablate
from kanedge.explain.channel_maps import ChannelMaps, channel_maps
from kanedge.explain.curves import Curve
from kanedge.explain.watching import ObservedLayer
from kanedge.layers import KANLayer
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.models.sam.bayes import BayesSAM
from kanedge.progress import say, tracked
from kanedge.tasks import predictor_for
from kanedge.tasks.images.samples import Samples


@dataclass(frozen=True)
class Explanation:
    images: int
    layers: dict[str, ObservedLayer]
    curves: dict[str, list[Curve]]
    """Each layer's most important."""
    ablation: Ablation | None
    """None for a model with no splines to switch off."""
    channels: ChannelMaps | None
    twin: str | None
    """The same architecture with no splines, where there is one."""


@torch.no_grad()
def explain(checkpoint: Checkpoint, samples: Samples, curves_shown: int = 8) -> Explanation:
    network, spec, images = checkpoint.network, checkpoint.spec, 0
    model = predictor_for(spec, TorchBackend(network, spec))
    layers = {n: ObservedLayer(m) for n, m in network.named_modules() if isinstance(m, KANLayer)}
    with ExitStack() as hooks:
        for seen in layers.values():
            hooks.enter_context(seen.layer.register_forward_pre_hook(seen))
        for sample in samples:
            model.predict_photo(sample.photo, sample.box)
            images += 1
    if not images or not all(seen.calls for seen in layers.values()):
        raise InputError("none of these images has anything that the model can outline")
    curves = {n: layers[n].curves.strongest(curves_shown) for n in tracked(list(layers), "fitting")}
    splined = {name: seen for name, seen in layers.items() if seen.layer.weight[:, 1:].any()}
    if splined:
        say("Running the images again with the splines switched off")
    return Explanation(
        images,
        layers,
        curves,
        ablate(model, splined, samples) if splined else None,
        channel_maps(network, samples) if isinstance(network, BayesSAM) else None,
        twin if (twin := f"{checkpoint.architecture}-nospline") in registry.ARCHITECTURES else None,
    )
