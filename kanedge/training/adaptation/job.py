"""The stages in turn. One that moves the model further than the gate allows is undone."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kanedge.arrays import Array, Rgb, subsample
from kanedge.compiler.validation.data import MOST_JUDGED, CalibrationData, ValidationSet
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import through_trunk
from kanedge.models.sam.bayes import BayesSAM
from kanedge.progress import say, tracked
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Record
from kanedge.tasks.images.gate import ImageGate
from kanedge.tasks.images.quality import split_score
from kanedge.tasks.prompted.findings import area_doubts
from kanedge.tasks.prompted.prompts import Prompt, view
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.adaptation.channels import Channel, rank_channels, refit, strongest
from kanedge.training.adaptation.features import trunk_features
from kanedge.training.adaptation.scans import BoxedScan, split
from kanedge.training.adaptation.so_kan import fit_splines


class Stage(Record):
    """Compared with the base, on held-out images."""

    name: str
    channels: int
    expected_dice_drop: float
    agreement: float
    token_doubt: float
    """How far the tokens' noise moves the logarithm of a typical area."""
    kept: bool


class AdaptationReport(Record):
    learned_from: int
    views: int
    judged_on: int
    limits: Limits
    stages: list[Stage]
    channels: list[Channel]
    """Before pruning."""
    kept_channels: list[int]


@dataclass(frozen=True)
class Adapted:
    model: Checkpoint[PromptedSpec]
    report: AdaptationReport
    stages: dict[str, Checkpoint[PromptedSpec]]
    """The model after each stage that was kept."""
    calibration_data: CalibrationData


class _Head(Backend):
    """A back end that runs only the head, on views that have been through the trunk."""

    def __init__(self, network: BayesSAM, seen: dict[int, tuple[Tensor, Tensor]]) -> None:
        self._network, self._seen = network, seen

    def logits(self, pixels: Rgb) -> Array:
        tokens, features = self._seen[id(pixels)]
        return self._network.head(tokens, self._network.maps(features))[0].numpy()


class _Validator:
    def __init__(
        self, base: BayesSAM, spec: PromptedSpec, held: ValidationSet, limits: Limits
    ) -> None:
        self._views, self._limits, self._spec = held.images, limits, spec
        self._seen = {id(p): through_trunk(base, spec, p) for p in tracked(held.images, "judging")}
        self._gate = ImageGate(spec, _Head(base, self._seen), [held])
        self._gate.require_informative()
        self._doubts = self._typical_doubts(base)
        self.stages: list[Stage] = []

    def _typical_doubts(self, network: BayesSAM) -> Array:
        head = _Head(network, self._seen)
        outputs = (split_score(head.logits(pixels), self._spec)[0] for pixels in self._views)
        return np.median([area_doubts(planes) for planes in outputs], 0)

    def accepts(self, name: str, network: BayesSAM) -> bool:
        score = self._gate.evaluate(_Head(network, self._seen))[0]
        times, what = tolerance_ratio([score], self._limits)
        stage = Stage(
            name=name,
            channels=len(network.head.sigma),
            expected_dice_drop=max(score.dice_drop.values()),
            agreement=min(score.agreement.values()),
            token_doubt=self._typical_doubts(network)[0],
            kept=times <= 1,
        )
        self.stages.append(stage)
        say(f"{name}: {'kept' if stage.kept else f'undone, because {what}'}")
        return stage.kept

    def spec_for(self, network: BayesSAM) -> PromptedSpec:
        """The interval was fitted on labels, so with none it keeps its typical width."""
        if not (fit := self._spec.prompting.interval):
            return self._spec
        token, logit = (self._doubts / (self._typical_doubts(network) + 1e-12)).tolist()
        weights = {
            "token_weight": fit.token_weight * token,
            "logit_weight": fit.logit_weight * logit,
        }
        return self._spec.with_interval(fit.model_copy(update=weights))


@torch.no_grad()
def adapt(
    base: Checkpoint[PromptedSpec],
    scans: list[BoxedScan],
    channels: int,
    minutes: float,
    limits: Limits,
) -> Adapted:
    """`minutes` bounds the time that the trunk spends on the images that are learned from."""
    spec, network = base.spec, base.network
    assert isinstance(network, BayesSAM)
    network.eval().requires_grad_(False)
    learn, held = split(scans, spec)
    cached = trunk_features(network, spec, learn, minutes)
    plain = cached.tokens[: cached.plain]

    def views(some: list[BoxedScan], most: int) -> list[Rgb]:
        return [view(scan.rgb, Prompt(scan.box), spec) for scan in subsample(some, most)]

    validation = ValidationSet(
        "held-out images", views(held, min(MOST_JUDGED, max(4, cached.plain // 2)))
    )
    validator, stages = _Validator(network, spec, validation, limits), {"base": base}
    validator.accepts("base", network)

    def attempt(name: str, tried: BayesSAM) -> bool:
        tried.head.measure_sigma(plain)
        if kept := validator.accepts(name, tried):
            options = base.options | {"channels": len(tried.head.sigma)}
            stages[name] = replace(
                base, network=tried, spec=validator.spec_for(tried), options=options, choices=None
            )
        return kept

    every = list(range(len(network.head.sigma)))
    attempt("T-VBI", best := network.with_channels(every))
    fit_splines(splined := best.with_channels(every), cached)
    best = splined if attempt("SO-KAN", splined) else best

    ranked, kept = rank_channels(best, plain, cached.features[: cached.plain]), every
    while channels < len(every):
        chosen = strongest(ranked, channels)
        refit(pruned := best.with_channels(chosen), best, cached)
        if attempt("pruned", pruned):
            kept = chosen
            break
        channels *= 2
    report = AdaptationReport(
        learned_from=cached.plain,
        views=len(cached.tokens),
        judged_on=len(validation.images),
        limits=limits,
        stages=validator.stages,
        channels=ranked,
        kept_channels=kept,
    )
    return Adapted(
        [*stages.values()][-1], report, stages, CalibrationData(views(learn, 96), [validation])
    )
