"""`kanedge check`: what would spoil training or scoring on a folder of labelled images."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kanedge.arrays import Size
from kanedge.data.audit import Finding
from kanedge.data.formats import find_examples
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.tasks.images.audit import findings
from kanedge.tasks.images.audit.census import Census, ClassBalance, take_census
from kanedge.tasks.images.dataset import Dataset, assemble
from kanedge.tasks.images.lesion_sizes import LesionSizes, lesion_sizes
from kanedge.tasks.images.spec import ImageSpec, spec_for


@dataclass(frozen=True)
class Audit:
    dataset: Dataset
    spec: ImageSpec
    """The set's classes and their roles."""
    census: Census
    balance: dict[str, ClassBalance]
    lesions: LesionSizes
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not any(finding.level == "error" for finding in self.findings)

    def facts(self) -> dict[str, Any]:
        return {
            "data": str(self.dataset.folder),
            "passed": self.passed,
            "format": self.dataset.format,
            "images": len(self.dataset.examples),
            "splits": self.census.sizes,
            "held_out": self.census.automatic,
            "classes": {name: asdict(balance) for name, balance in self.balance.items()},
            "lesions": asdict(self.lesions),
            "findings": [asdict(finding) for finding in self.findings],
        }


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
    census = take_census(dataset)
    targets = spec.lesion or tuple(name for name in spec.classes[1:] if name not in spec.host)
    balance, lesions = census.balance(dataset.classes), lesion_sizes(dataset, spec.size, targets)
    found = [
        *findings.faults(dataset),
        *findings.leaks(dataset, census),
        *findings.imbalance(balance, census),
        *findings.hidden_shapes(dataset, census),
        *findings.small_lesions(lesions),
        *findings.remarks(dataset, census, spec),
    ]
    found.sort(key=lambda finding: findings.LEVELS.index(finding.level))
    return Audit(dataset, spec, census, balance, lesions, found)
