"""`kanedge check`: what would spoil training or scoring on a folder of labelled images."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from kanedge.arrays import Size
from kanedge.data.audit import LEVELS, Issue, passes
from kanedge.data.formats import find_examples
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.reports.tables import Table
from kanedge.tasks.images.audit import findings
from kanedge.tasks.images.audit.stats import ClassBalance, SetStats, gather_stats
from kanedge.tasks.images.dataset import Dataset, assemble
from kanedge.tasks.images.lesion_sizes import LesionSizes, lesion_sizes
from kanedge.tasks.images.spec import ImageSpec, spec_for
from kanedge.tasks.interface import CheckRequest, Summary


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
        *findings.faults(dataset),
        *findings.leaks(dataset, stats),
        *findings.imbalance(balance, stats),
        *findings.hidden_shapes(dataset, stats),
        *findings.small_lesions(lesions),
        *findings.remarks(dataset, stats, spec),
    ]
    found.sort(key=lambda finding: LEVELS.index(finding.level))
    return Audit(dataset, spec, stats, balance, lesions, found)


def summarize(request: CheckRequest) -> Summary:
    from kanedge.tasks.images.audit.page import write_audit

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
