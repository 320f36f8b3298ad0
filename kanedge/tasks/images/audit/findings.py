"""What the audit says of a set. Only an error fails it."""

from collections.abc import Iterator

import numpy as np

from kanedge.data.audit import Issue
from kanedge.tasks.images.audit.stats import ClassBalance, SetStats
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.lesion_sizes import LesionSizes
from kanedge.tasks.images.spec import ImageSpec

_FEWEST_IMAGES, _RARE_PCT, _LITTLE_BACKGROUND_PCT = 5, 0.1, 30


def leaks(dataset: Dataset, stats: SetStats) -> Iterator[Issue]:
    def describe(rows: list[int]) -> tuple[str, tuple[str, ...]]:
        files = tuple(str(dataset.examples[row].source) for row in rows)
        first, second = (
            f"{dataset.name_of(dataset.examples[row])} ({stats.splits[row]})" for row in rows[:2]
        )
        return f"{first} and {second}" + (f", and {len(rows) - 2} more" * (len(rows) > 2)), files

    for rows in stats.across_splits(stats.duplicates.certain.tolist()):
        pair, files = describe(rows)
        yield Issue("error", "duplicate", f"near-duplicates in two splits: {pair}", files)
    for rows in stats.across_splits(stats.duplicates.likely.tolist() * stats.duplicates.fixed_view):
        pair, files = describe(rows)
        yield Issue("warning", "duplicate", f"photos and labels alike in two splits: {pair}", files)
    known, named = [dataset.grouping.known.get(e.source) for e in dataset.examples], set()
    for rows in stats.across_splits(known):
        pair, files = describe(rows)
        named.add(dataset.examples[rows[0]].group)
        yield Issue("error", "group", f"{known[rows[0]]} is in two splits: {pair}", files)
    for rows in stats.across_splits(example.group for example in dataset.examples):
        (pair, files), group = describe(rows), dataset.examples[rows[0]].group
        if group not in named:
            message = f"if '{group}' is one plant, plot or patient, it is in two splits: {pair}"
            yield Issue("warning", "group", message, files)


def imbalance(balance: dict[str, ClassBalance], stats: SetStats) -> Iterator[Issue]:
    if stats.automatic and "val" not in stats.sizes:
        yield Issue("warning", "split", "too few different images to hold some out as val")
    (_, background), *classes = balance.items()
    if unused := [name for name, found in classes if not found.share_pct]:
        yield Issue("warning", "balance", f"in no image: {', '.join(unused)}")
    for name, found in classes:
        train, val = found.images.get("train"), found.images.get("val")
        if name in unused:
            continue
        if train == 0:
            yield Issue("warning", "balance", f"{name} is in no training image")
        elif train is not None and train < _FEWEST_IMAGES <= stats.sizes["train"] / 2:
            message = f"{name} is in only {train} of the training images. Is it misspelt?"
            yield Issue("warning", "balance", message)
        if val == 0:
            yield Issue("warning", "balance", f"{name} is in no val image, so it has no score")
        if found.share_pct < _RARE_PCT:
            yield Issue("warning", "balance", f"{name} covers only {found.share_pct:.2g}%")
    if len(classes) == 1 and background.share_pct < _LITTLE_BACKGROUND_PCT:
        message = (
            f"{classes[0][0]} covers most of each image. If the masks are black on white, write "
            f"background = 255 and {classes[0][0]} = 0 in classes.txt"
        )
        yield Issue("warning", "balance", message)
    if not background.share_pct:
        yield Issue("note", "balance", "no pixel is background")


def hidden_shapes(dataset: Dataset, stats: SetStats) -> Iterator[Issue]:
    """A leaf drawn after its lesions covers them, in LabelMe as here."""
    for example, shares in zip(dataset.examples, stats.shares, strict=True):
        drawn = example.outlines.names if example.outlines else frozenset()
        lost = [n for i, n in enumerate(dataset.classes) if i and n in drawn and not shares[i]]
        if lost:
            label = example.masks[0]
            message = f"{label}: {', '.join(lost)} is covered by other shapes, or has no area"
            yield Issue("warning", "hidden", message, (str(example.source),))


def small_lesions(sizes: LesionSizes) -> Iterator[Issue]:
    if sizes.too_small:
        message = (
            "lesions are too small for an input of {}x{}: once a {}x{} frame is squashed to it, a "
            "quarter are under {:.1f} px wide, and half under {:.1f}. Train on tiles."
        ).format(*sizes.input_size, *sizes.frame, *sizes.input_px[1:3])
        yield Issue("warning", "small", message)


def remarks(dataset: Dataset, stats: SetStats, spec: ImageSpec) -> Iterator[Issue]:
    notes = list(dataset.notes)
    if stats.duplicates.fixed_view:
        notes.append("The camera seems fixed, so photos that only look alike are not duplicates")
    if repeats := len(stats.splits) - len(np.unique(stats.duplicates.certain)):
        notes.append(f"Near-duplicates of another image: {repeats}")
    if healthy := int((stats.shares[:, 1:].sum(1) == 0).sum()):
        notes.append(f"Images with nothing but background: {healthy}")
    if rule := dataset.grouping.rule:
        groups = list(dict.fromkeys(e.group for e in dataset.examples if e.group))
        notes.append(f"{len(groups)} groups, by {rule}, such as {', '.join(groups[:3])}")
    elif stats.automatic:
        notes.append("No groups found. If images share a plant or patient, list them in groups.csv")
    if not dataset.named:
        notes.append("The classes have no names. List them in classes.txt, background first")
    if not spec.lesion:
        notes.append("No class counts as a lesion. For a severity, train with --lesion NAME")
    for note in notes:
        yield Issue("note", "note", note)
