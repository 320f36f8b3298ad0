"""`kanedge check`: what would spoil training or scoring on a folder of labelled images."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from kanedge.arrays import Size
from kanedge.data.audit import LEVELS, Issue, abridged, passes
from kanedge.data.formats import find_examples
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.reports import write_page
from kanedge.reports.pictures import SIDE, thumbnail
from kanedge.reports.tables import Table
from kanedge.tasks.images.audit import findings
from kanedge.tasks.images.audit.stats import ClassBalance, SetStats, gather_stats
from kanedge.tasks.images.dataset import Dataset, assemble
from kanedge.tasks.images.lesion_sizes import LesionSizes, lesion_sizes
from kanedge.tasks.images.overlay import legend
from kanedge.tasks.images.spec import ImageSpec, spec_for
from kanedge.tasks.interface import CheckRequest, Summary

_MOST_PICTURES, _MOST_PAIRS, _MOST_OF_A_KIND = 60, 12, 200


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    spec: ImageSpec
    """The set's classes and their roles."""
    stats: SetStats
    balance: dict[str, ClassBalance]
    lesions: LesionSizes
    findings: list[Issue]

    @property
    def passed(self) -> bool:
        return passes(self.findings)


def audit(
    folder: Path,
    size: Size | None = None,
    host: tuple[str, ...] | None = None,
    lesion: tuple[str, ...] | None = None,
) -> Audit:
    """Read every split, an image at a time. `size` is the model's input."""
    listing = Listing(folder)
    dataset = assemble(listing, find_examples(listing), ("train", "val", "test", None))
    if not dataset.examples:
        raise InputError(dataset.why_empty)
    spec = spec_for(dataset.classes, host, lesion, size=size)
    stats = gather_stats(dataset)
    targets = spec.lesion or tuple(name for name in spec.classes[1:] if name not in spec.host)
    balance, lesions = stats.balance(dataset.classes), lesion_sizes(dataset, spec.size, targets)
    found = [
        *(Issue("error", f.kind, f.message, (str(f.path),)) for f in dataset.faults),
        *findings.leaks(dataset, stats),
        *findings.imbalance(balance, stats),
        *findings.hidden_shapes(dataset, stats),
        *findings.small_lesions(lesions),
        *findings.remarks(dataset, stats, spec),
    ]
    found.sort(key=lambda finding: LEVELS.index(finding.level))
    return Audit(dataset, spec, stats, balance, lesions, found)


def _chosen(audit: Audit) -> list[int]:
    """Wrong labels show first at the extremes."""
    shares, rows = audit.stats.shares, []
    for column in shares.T[1:]:
        if len(having := np.flatnonzero(column)):
            rows += [having[column[having].argmax()], having[column[having].argmin()]]
    rows = rows[: _MOST_PICTURES // 2]
    rows += np.linspace(0, len(shares) - 1, _MOST_PICTURES - len(rows)).round().tolist()
    return list(dict.fromkeys(map(int, rows)))


def write_audit(audit: Audit, out: Path) -> Path:
    dataset, stats = audit.dataset, audit.stats

    def cell(row: int) -> tuple[str, str, str]:
        example = dataset.examples[row]
        photo, mask = dataset.read(example, (SIDE, SIDE))
        return dataset.name_of(example), stats.splits[row], thumbnail(photo.rgb, mask, audit.spec)

    twins = stats.across_splits(stats.duplicates.likely.tolist())[:_MOST_PAIRS]
    return write_page(
        out,
        "check",
        audit=audit,
        findings=abridged(audit.findings, _MOST_OF_A_KIND),
        legend={n: c for n, c in legend(audit.spec).items() if audit.balance[n].share_pct},
        duplicates=[[cell(row) for row in rows[:2]] for rows in twins],
        sheet=[cell(row) for row in _chosen(audit)],
    )


def summarize(request: CheckRequest) -> Summary:
    found = audit(request.data, request.size, request.host, request.lesion)
    dataset, splits, automatic = found.dataset, found.stats.sizes, found.stats.automatic
    facts = {
        "format": dataset.format,
        "images": len(dataset.examples),
        "splits": splits,
        "held_out": automatic,
        "classes": {name: asdict(balance) for name, balance in found.balance.items()},
        "lesions": asdict(found.lesions),
    }
    counts = ", ".join(f"{count} {split}" for split, count in splits.items())
    counts += " (val held out by kanedge)" if automatic and "val" in splits else ""
    line = f"{dataset.folder}: {len(dataset.examples)} images, read as {dataset.format}: {counts}"
    table = Table(
        "",
        ["class", "% of an image", *(f"{split} images" for split in splits)],
        [(n, b.share_pct, *map(str, b.images.values())) for n, b in found.balance.items()],
    )
    hints = [] if request.page else ["For a contact sheet: --out check.html"]
    return Summary.of_audit(
        dataset.folder, found.findings, facts, [line, table], hints, partial(write_audit, found)
    )
