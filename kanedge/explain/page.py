"""`kanedge explain`: from a checkpoint and some images to one page."""

from dataclasses import dataclass
from pathlib import Path

import torch

from kanedge.errors import InputError
from kanedge.explain.ablation import Ablation, ablate
from kanedge.explain.channel_maps import ChannelMaps, channel_maps
from kanedge.explain.curves import Curve, LayerCurves
from kanedge.explain.watching import LayerInputs, watching
from kanedge.layers import BernsteinKAN, CoarseToFineKAN, KANLayer, SplineKAN
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.models.sam.bayes import BayesSAM
from kanedge.progress import say, tracked
from kanedge.reports import write_page
from kanedge.tasks import predictor_for
from kanedge.tasks.images.samples import Samples


@dataclass(frozen=True)
class LayerReport:
    name: str
    inputs: int
    outputs: int
    rows: int
    """How many of its inputs were sampled."""
    learned: bool
    polynomial: bool
    """Bernstein polynomials stand where other layers have splines."""
    on_grid_pct: float | None
    coarse_pct: float | None
    spline_pct: float | None
    bend_pct: float | None
    half_in: int
    """So few curves hold half of the layer's variance."""
    curves: list[Curve]


@dataclass(frozen=True)
class Explanation:
    images: int
    synthetic: bool
    layers: list[LayerReport]
    ablation: Ablation | None
    """None for a model with no splines to switch off."""
    channels: ChannelMaps | None
    twin: str | None
    """The same architecture with no splines, where there is one."""
    flatters: bool


def _on_grid_pct(layer: KANLayer, rows: torch.Tensor) -> float | None:
    if isinstance(layer, SplineKAN):
        low, high = layer.knots[:, layer.order], layer.knots[:, -layer.order - 1]
    elif isinstance(layer, BernsteinKAN):
        low, high = layer.span
    else:
        return None
    return 100 * float(((rows >= low) & (rows <= high)).float().mean())


def _report(name: str, seen: LayerInputs, curves: LayerCurves, count: int) -> LayerReport:
    layer = seen.layer
    running = curves.importance.flatten().square().sort(descending=True).values.cumsum(0)
    return LayerReport(
        name=name,
        inputs=layer.weight.shape[2],
        outputs=layer.weight.shape[0],
        rows=len(seen.rows),
        learned=bool(layer.weight.any()),
        polynomial=isinstance(layer, BernsteinKAN),
        on_grid_pct=_on_grid_pct(layer, seen.rows),
        coarse_pct=100 * seen.coarse_calls / seen.calls
        if isinstance(layer, CoarseToFineKAN)
        else None,
        spline_pct=curves.spline_pct(),
        bend_pct=curves.spline_pct(beyond_lines=True),
        half_in=int((running < running[-1] / 2).sum()) + 1,
        curves=curves.strongest(count),
    )


@torch.no_grad()
def explain(checkpoint: Checkpoint, samples: Samples, curves_shown: int = 8) -> Explanation:
    network, spec, images = checkpoint.network, checkpoint.spec, 0
    model = predictor_for(spec, TorchBackend(network, spec))
    with watching(network) as records:
        for sample in samples:
            model.predict_photo(sample.photo, sample.box)
            images += 1
    if not images or not all(seen.calls for seen in records.values()):
        raise InputError("none of these images has anything that the model can outline")
    curves = {
        name: LayerCurves(seen.layer, seen.rows, coarse=2 * seen.coarse_calls > seen.calls)
        for name, seen in records.items()
    }
    layers = [
        _report(n, records[n], curves[n], curves_shown) for n in tracked(list(curves), "fitting")
    ]
    splined = {n: (s.layer, curves[n]) for n, s in records.items() if s.layer.weight[:, 1:].any()}
    if splined:
        say("Running the images again with the splines switched off")
    return Explanation(
        images,
        samples.synthetic,
        layers,
        ablate(model, splined, samples) if splined else None,
        channel_maps(network, samples) if isinstance(network, BayesSAM) else None,
        twin if (twin := f"{checkpoint.architecture}-nospline") in registry.ARCHITECTURES else None,
        bool(samples.dataset and samples.dataset.flatters),
    )


def write_explanation(explanation: Explanation, name: str, out: Path) -> Path:
    return write_page(out, "explain", name=name, found=explanation)
