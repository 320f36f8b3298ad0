"""What `kanedge check` finds in a set of signals."""

from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.io.photos import PHOTO_SUFFIXES
from kanedge.tasks.signals.dataset import (
    FEWEST_NORMAL,
    KINDS,
    SignalSet,
    open_signals,
    signal_files,
)


@dataclass(frozen=True)
class SignalAudit:
    found: SignalSet
    counts: dict[str, dict[str, int]]
    """By split and then by kind."""
    errors: list[str]
    warnings: list[str]


def _open(data: Path) -> SignalSet | None:
    """Sets of images have text files too, as labels and lists."""
    if not data.exists() or not (files := signal_files(data)):
        return None
    photos = list_files(data, PHOTO_SUFFIXES) if data.is_dir() else []
    if len(photos) > 3:
        return None
    try:
        return open_signals(data)
    except InputError:
        if photos or not any(file.stat().st_size > 1000 for file in files):
            return None
        raise


def audit_signals(data: Path) -> SignalAudit | None:
    """None where it holds no signals."""
    if not (found := _open(data)):
        return None
    counts: dict[str, dict[str, int]] = {}
    for example in found.examples:
        kinds = counts.setdefault(example.split or "train", dict.fromkeys(KINDS.values(), 0))
        kinds[KINDS[example.abnormal]] += 1
    errors, warnings = list(found.left_out), []
    trained = {example.key: example for example in found.train}
    if (normal := sum(not example.abnormal for example in trained.values())) < FEWEST_NORMAL:
        errors.append(f"training needs {FEWEST_NORMAL} different normal windows, and has {normal}")
    if repeats := len(found.train) - len(trained):
        warnings.append(f"{repeats} training windows repeat another, and count once")
    for example in found.part("val", "test"):
        if example.key in trained:
            errors.append(f"{example.where} is a copy of {trained[example.key].where}")
    split, scored = found.scored()
    if split is None:
        warnings.append(
            "there is no val/, so `eval` would score the windows that trained the model"
        )
    if not {True, False} <= {example.abnormal for example in scored}:
        warnings.append("AUROC needs windows that are labelled normal, and some that are not")
    return SignalAudit(found, counts, errors, warnings)
