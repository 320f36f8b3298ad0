"""Windows to calibrate and validate an export on: clean, damaged, and blank ones for generating."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kanedge.arrays import Array, subsample
from kanedge.compiler.validation.data import CalibrationData, ValidationSet
from kanedge.data.synthetic.beats import draw_beat
from kanedge.errors import InputError
from kanedge.progress import say
from kanedge.tasks.signals.augment import damaged
from kanedge.tasks.signals.dataset import SignalSet, SignalWindow, open_signals
from kanedge.tasks.signals.encoding import blank, encoded, standardised
from kanedge.tasks.signals.gate import SignalGate
from kanedge.tasks.signals.spec import SignalSpec

GATE = SignalGate
_FEWEST, _MOST_CALIBRATED, _MOST_VALIDATED = 16, 192, 500
_DAMAGED, _GENERATED = 48, 16


def synthetic(spec: SignalSpec) -> ValidationSet:
    rng = np.random.default_rng(2027)
    beats = (draw_beat(spec.length, rng, abnormal=index % 2 == 1) for index in range(16))
    return ValidationSet("drawn", [encoded(standardised(beat)[0]) for beat in beats])


def _other_tasks(spec: SignalSpec, examples: list[SignalWindow], seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    inputs = [damaged(example.z, rng)[0] for example in subsample(examples, _DAMAGED)]
    if spec.normal:
        root = np.array(spec.normal.latent_root)
        nudges = 1.3 * rng.standard_normal((_GENERATED, len(root))) @ root.T
        inputs += [blank(spec.length, nudge) for nudge in nudges]
    return inputs


def _validation_set(spec: SignalSpec, name: str, examples: list[SignalWindow]) -> ValidationSet:
    # The gate judges the network, which is told nothing of a beat's timing.
    examples = subsample([e for e in examples if not e.is_early(spec)], _MOST_VALIDATED)
    labelled = all(example.abnormal is not None for example in examples)
    truths = [np.full((1, 1), bool(e.abnormal), np.uint8) for e in examples] if labelled else None
    return ValidationSet(name, [encoded(example.z) for example in examples], truths)


def _parts(found: SignalSet) -> tuple[list[SignalWindow], list[SignalWindow]]:
    """What to calibrate on, and what to judge by."""
    train, val = found.train, found.part("val")
    if train and val:
        return train, val
    given = train or found.examples
    return [example for index, example in enumerate(given) if index % 3], given[::3]


def from_sets(
    spec: SignalSpec, sets: list[SignalSet], own: SignalSet | None = None
) -> CalibrationData:
    """`own` is to calibrate on, in place of the sets' training windows."""
    sets = sets or ([own] if own else [])
    parts = [_parts(found) for found in sets]
    given = own.examples if own and own is not sets[0] else [e for p in parts for e in p[0]]
    calibration = [encoded(example.z) for example in subsample(given, _MOST_CALIBRATED)]
    if (different := len({pixels.tobytes() for pixels in calibration})) < _FEWEST:
        raise InputError(
            f"{(own or sets[0]).folder}: calibration needs at least {_FEWEST} different windows "
            f"beside those held out, and has {different}"
        )
    validation = [
        _validation_set(spec, s.folder.resolve().name, p[1])
        for s, p in zip(sets, parts, strict=True)
    ]
    others = ValidationSet("noise, gaps and generation", _other_tasks(spec, parts[0][1], 1))
    return CalibrationData(calibration + _other_tasks(spec, given, 0), [*validation, others])


def gather(spec: SignalSpec, folders: Sequence[Path], unlabelled: Path | None) -> CalibrationData:
    sets = [open_signals(folder, spec) for folder in (*folders, *filter(None, [unlabelled]))]
    for found in (found for found in sets if found.left_out):
        say(f"Left out {len(found.left_out)}, such as {found.left_out[0]}")
    return from_sets(spec, sets[: len(folders)], sets[-1] if unlabelled else None)
