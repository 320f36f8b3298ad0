"""Training an autoencoder: normal windows, their damage, and the threshold for anomalies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from kanedge.arrays import Array
from kanedge.errors import InputError
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.progress import say
from kanedge.tasks.signals.augment import damaged
from kanedge.tasks.signals.calibration import from_sets
from kanedge.tasks.signals.dataset import (
    FEWEST_NORMAL,
    SignalSet,
    SignalWindow,
    open_signals,
    stacked,
)
from kanedge.tasks.signals.evaluation import detection_scores, every_nth, scored
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.tasks.signals.spec import SignalSpec
from kanedge.training.sources import Source
from kanedge.training.task import ModelConfig, TrainingTask

_HELD_OUT, _FALSE_ALARMS = 0.2, 0.05  # shares of the normal windows
_MOST_FITTED, _MOST_VALIDATED = 2000, 300
_WARP = np.array([0.005, 0.015, 0.015, 0.005])  # of a window, at its ends and between
_LEAST_SPREAD = 0.15  # of a latent. In a narrower direction, rounding would sway the score.
_MARGIN = 4
"""Times the score that nine in ten held-out beats of a recording stay under. Those follow the
training beats in time, so they show little of how a normal beat drifts, and a few may be abnormal.
"""
_EARLY_SPREADS, _EARLIEST = 4, (0.6, 0.9)  # robust standard deviations, and shares of an interval
_POOR = 0.5  # The error of a model that has learned too little.
_PRIOR = 0.1  # Twice the variance of the noise that a variational decoder assumes.


class ReconstructionLoss(nn.Module):
    """The squared error against the undamaged window, and for a variational network the ELBO."""

    def forward(self, network: nn.Module, inputs: Tensor, clean: Tensor, _: Tensor) -> Tensor:
        rebuilt, divergence = network(inputs)
        length = clean.shape[1]
        return (rebuilt[:, :length] - clean).square().mean() + _PRIOR * divergence.mean() / length


def _source(examples: list[SignalWindow], spec: SignalSpec) -> Source:
    """No window is seen twice the same, so a long budget cannot learn a small set by heart."""
    length, places = spec.length, np.arange(spec.length)
    knots = np.linspace(0, length - 1, len(_WARP))

    def read(index: int, rng: Generator) -> tuple[Array, Array]:
        z, onward = examples[index].z, examples[index].onward
        if spec.aligned:
            share = max(0, rng.random() - 0.5)
            z = (1 - share) * z + share * examples[rng.integers(len(examples))].z
        elif (slid := onward[rng.integers(len(onward) - length + 1) :][:length]).std() > 0:
            z = slid
        z = np.interp(places + np.interp(places, knots, rng.normal(0, _WARP * length)), places, z)
        z = (z - z.mean()) / (z.std() or 1)
        return z, z

    def vary(z: Array, _: Array, size: object, rng: Generator) -> tuple[Array, Array]:
        pixels, clean = damaged(z, rng)
        return pixels, clean.astype(np.float32)

    return Source(len(examples), read, np.ones((256, 0), bool), 1.0, vary)


def _with_timing(spec: SignalSpec, train: list[SignalWindow]) -> SignalSpec:
    """How early a normal beat may be follows from how much the normal intervals vary."""
    intervals = np.array([e.interval for e in train if e.interval is not None and not e.abnormal])
    if not spec.cut or not len(intervals):
        return spec
    spread = 1.4826 * np.median(abs(intervals - np.median(intervals)))
    earliest = float(np.clip(1 - _EARLY_SPREADS * spread, *_EARLIEST))
    return spec.updated(cut=spec.cut.model_dump() | {"earliest": earliest})


def _parted(
    spec: SignalSpec, sets: list[SignalSet], seed: int
) -> tuple[list[SignalWindow], list[SignalWindow]]:
    """The normal windows that train the weights, and those held out to set the threshold."""
    train = [example for found in sets for example in found.train]
    # A copy on both sides would set the threshold too low.
    normal = list({e.key: e for e in train if not e.abnormal and not e.is_early(spec)}.values())
    if len(normal) < FEWEST_NORMAL:
        raise InputError(
            f"{sets[0].folder}: training needs {FEWEST_NORMAL} different normal windows outside "
            f"val/, and has {len(normal)}. A normal beat's label is 1, or the word normal."
        )
    if spec.aligned and not spec.cut:
        normal = [normal[at] for at in np.random.default_rng(seed).permutation(len(normal))]
    held = min(round(_HELD_OUT * len(normal)), _MOST_FITTED)
    kept = normal[: -held - (0 if spec.aligned else 3)]  # Neighbouring windows share samples.
    say(
        f"Learning from {len(kept)} normal {'beats' if spec.aligned else 'sliding windows'} of "
        f"{spec.length} samples. {held} more set the threshold."
    )
    if unlabelled := sum(example.abnormal is None for example in normal):
        say(f"{unlabelled} windows have no label, and are taken to be normal.")
    if spec.cut:
        early = sum(example.is_early(spec) for example in train)
        say(
            f"A beat that comes before {spec.earliest:.0%} of the usual interval is early, and "
            f"will be flagged. {early} such were left out."
        )
    return kept, normal[-held:]


def _fitted(
    model: SignalPredictor, kept: list[SignalWindow], held: list[SignalWindow]
) -> SignalSpec:
    latents = scored(model, every_nth(kept, _MOST_FITTED))[1].astype(np.float64)
    covariance = np.cov(latents.T) + _LEAST_SPREAD**2 * np.eye(latents.shape[1])
    normal = {
        "held_out": len(held),
        "latent_mean": latents.mean(0).tolist(),
        "latent_root": np.linalg.cholesky(covariance).tolist(),
    }
    # A score needs the latents' spread, and the threshold needs scores.
    unlimited = model.spec.updated(normal=normal | {"threshold": 1, "usual_error": 1})
    results = list(map(SignalPredictor(unlimited, model.backend).predict, stacked(held)))
    share, margin = (0.9, _MARGIN) if model.spec.cut else (1 - _FALSE_ALARMS, 1)
    limit = margin * np.quantile([result.score for result in results], share, method="higher")
    usual = np.median([result.error for result in results])
    return model.spec.updated(normal=normal | {"threshold": limit, "usual_error": usual})


def _opened(config: ModelConfig, folders: Sequence[Path]) -> tuple[SignalSpec, list[SignalSet]]:
    size = config.given.get("size", (None,))
    if size[1:] not in ((), (1,)) or config.tile_scale is not None:
        raise InputError(f"{config.name} takes no tiles, and one number as its --size, such as 140")
    start = config.start.spec.as_kind(SignalSpec) if config.start else None
    if start and size[0] not in (None, start.length):
        raise InputError(f"--from keeps its model's window of {start.length} samples")
    lead, slide = config.given.get("lead"), config.given.get("aligned") is False
    if start and start.aligned and slide:
        raise InputError("--from keeps its model's beats, so it takes no --sliding")
    # Beats are cut anew for a new patient or lead, but sliding windows keep their rate.
    model = size[0] if not start else start.length if start.aligned else start
    first = open_signals(folders[0], model, lead or (start.lead if start else None), slide)
    spec = first.spec.model_copy(update={"normal": None})
    sets = [first, *(open_signals(folder, spec, lead) for folder in folders[1:])]
    return _with_timing(spec, [example for found in sets for example in found.train]), sets


def training_task(config: ModelConfig, folders: Sequence[Path], seed: int) -> TrainingTask:
    spec, sets = _opened(config, folders)
    left_out = [fault for found in sets for fault in found.left_out]
    for fault in left_out[:10]:
        say(f"Left out: {fault}")
    if left_out[10:]:
        say(f"and {len(left_out) - 10} more. `kanedge check` lists them.")
    kept, held = _parted(spec, sets, seed)
    model = config.built(spec, seed)
    torch.manual_seed(seed)
    done = [spec]

    def predictor(spec: SignalSpec = spec) -> SignalPredictor:
        return SignalPredictor(spec, TorchBackend(model.network, spec))

    def validate() -> dict[str, float]:
        scores = {
            "held-out error": float(scored(predictor(), every_nth(held, _MOST_VALIDATED))[0].mean())
        }
        now = predictor(_fitted(predictor(), every_nth(kept, 100), held[:20]))
        for found in sets:
            if val := every_nth(found.part("val"), _MOST_VALIDATED):
                ranked = detection_scores(scored(now, val)[0], val, 0).auroc
                if ranked is not None:
                    scores[f"AUROC on {len(val)} of {found.folder.resolve().name}"] = ranked
        return scores

    def finished() -> Checkpoint[SignalSpec]:
        done.append(_fitted(predictor(), kept, held))
        if (usual := predictor(done[-1]).normal.usual_error) > _POOR:
            say(
                f"Warning: it leaves {usual:.0%} of a normal window's variance unexplained, so its "
                "flags mean little. Train for longer, or on aligned beats or a shorter --size."
            )
        return replace(model, spec=done[-1])

    return TrainingTask(
        model,
        [path for found in sets for path in found.files],
        [_source(kept, spec)],
        ReconstructionLoss(),
        validate,
        finished,
        lambda: from_sets(done[-1], sets),
        bool(left_out),
    )
