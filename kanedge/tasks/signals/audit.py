"""What `kanedge check` finds in a set of signals."""

from collections.abc import Iterator
from pathlib import Path

from kanedge.data.audit import Issue
from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.io.photos import PHOTO_SUFFIXES
from kanedge.reports.tables import Table, table_row
from kanedge.tasks.interface import CheckRequest, Summary
from kanedge.tasks.signals.dataset import (
    FEWEST_NORMAL,
    KINDS,
    SignalSet,
    open_signals,
)
from kanedge.tasks.signals.files import TEXT_SUFFIXES, signal_files


def _open(data: Path, lead: str | None) -> SignalSet | None:
    """Sets of images have text files too, as labels and lists."""
    if not data.exists() or not (files := signal_files(data)):
        return None
    photos = list_files(data, PHOTO_SUFFIXES) if data.is_dir() else []
    if len(photos) > 3:
        return None
    try:
        return open_signals(data, lead=lead)
    except InputError:
        if photos or all(f.suffix in TEXT_SUFFIXES and f.stat().st_size <= 1000 for f in files):
            return None
        raise


def _findings(found: SignalSet) -> Iterator[Issue]:
    yield from (Issue("error", "unusable", fault) for fault in found.left_out)
    trained = {example.key: example for example in found.train}
    if (normal := sum(not example.abnormal for example in trained.values())) < FEWEST_NORMAL:
        message = f"training needs {FEWEST_NORMAL} different normal windows, and has {normal}"
        yield Issue("error", "balance", message)
    for example in found.part("val", "test"):
        if same := trained.get(example.key):
            yield Issue("error", "leak", f"{example.where} is a copy of {same.where}")
    if repeats := len(found.train) - len(trained):
        message = f"{repeats} training windows repeat another, and count once"
        yield Issue("warning", "duplicate", message)
    split, scored = found.scored()
    if split is None:
        message = "there is no val/, so `eval` would score the windows that trained the model"
        yield Issue("warning", "split", message)
    if not {True, False} <= {example.abnormal for example in scored}:
        message = "AUROC needs windows that are labelled normal, and some that are not"
        yield Issue("warning", "balance", message)


def summarize(request: CheckRequest) -> Summary | None:
    if not (found := _open(request.data, request.lead)):
        return None
    counts: dict[str, dict[str, int]] = {}
    for example in found.examples:
        kinds = counts.setdefault(example.split or "train", dict.fromkeys(KINDS.values(), 0))
        kinds[KINDS[example.abnormal]] += 1
    form, windows = "beats" if found.spec.aligned else "sliding windows", len(found.examples)
    rows = [table_row(split, (*kinds.values(),)) for split, kinds in counts.items()]
    return Summary.of_audit(
        request.data,
        list(_findings(found)),
        {"format": form, "windows": windows, "length": found.spec.length, "splits": counts},
        [
            f"{request.data}: {windows} {form} of {found.spec.length} samples",
            Table("", ["split", *KINDS.values()], rows),
        ],
        [f"{request.page} was not written: signals have no contact sheet"] if request.page else [],
    )
