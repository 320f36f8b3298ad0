"""What the audit says of a set of volumes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np

from kanedge.data.audit import LEVELS, Issue, abridged, passes
from kanedge.data.listing import Listing
from kanedge.io.volumes.search import labelled_case, volume_files
from kanedge.reports import write_page
from kanedge.reports.pictures import data_uri
from kanedge.reports.tables import Table, table_row
from kanedge.tasks.interface import CheckRequest, Summary
from kanedge.tasks.volumes.dataset import LEARNED, VolumeInfo, VolumeSet, index_volumes
from kanedge.tasks.volumes.labels import HOW_TO_NAME
from kanedge.tasks.volumes.planning import usual_voxel
from kanedge.tasks.volumes.slices import colours, slices

_SHOWN = 12
_ODD_VOXEL = 3  # times finer or coarser than the usual


@dataclass(frozen=True)
class ClassPresence:
    value: int
    volumes: dict[str, int]
    """That hold it, in each split."""
    median_ml: float | None


@dataclass(frozen=True)
class VolumeAudit:
    dataset: VolumeSet
    classes: dict[str, ClassPresence]
    findings: list[Issue]

    @property
    def passed(self) -> bool:
        return passes(self.findings)


def holds_volumes(folder: Path) -> bool:
    """A set of photos may hold a stray volume, and a set of volumes some previews."""
    if not folder.is_dir():
        return False
    if any(labelled_case(p, folder) is not None for p in volume_files(folder, series=False)):
        return True
    return not Listing(folder).photos and bool(volume_files(folder))


def _presence(value: int, splits: dict[str, list[VolumeInfo]]) -> ClassPresence:
    holding = {name: [v for v in some if value in v.counts] for name, some in splits.items()}
    ml = [v.counts[value] * e for some in holding.values() for v in some if (e := v.grid.voxel_ml)]
    counts = {name: len(some) for name, some in holding.items()}
    return ClassPresence(value, counts, float(np.median(ml)) if ml else None)


def _remarks(dataset: VolumeSet) -> Iterator[Issue]:
    volumes, noted = dataset.volumes, defaultdict(list)
    usual = usual_voxel(volumes)
    for volume in volumes:
        for note in volume.notes:
            noted[note].append(volume.case.files.name)
        ratios = np.divide(volume.grid.upright_steps[::-1], usual)
        if np.abs(np.log(ratios)).max() > np.log(_ODD_VOXEL):
            noted["its voxels are far from the usual size"].append(volume.case.files.name)
    for note, names in noted.items():
        more = f" (and {len(names) - 1} more)" * (len(names) > 1)
        yield Issue("warning", "header", f"{names[0]}{more}: {note}", tuple(names))
    if not dataset.scheme.named:
        yield Issue("warning", "names", f"the label values have no names. {HOW_TO_NAME}")
    notes = ["The median voxel is {:g}x{:g}x{:g} mm".format(*usual)]
    if empty := sum(not volume.counts for volume in volumes):
        notes.append(f"Volumes with nothing but background: {empty}")
    visits = Counter(volume.case.patient for volume in volumes if volume.case.patient)
    if repeated := sum(count > 1 for count in visits.values()):
        notes.append(f"Patients with several scans: {repeated}")
    elif not visits:
        notes.append("No patients found. If scans share one, list them in groups.csv")
    yield from (Issue("note", "note", note) for note in notes)


def audit_volumes(folder: Path) -> VolumeAudit:
    dataset = index_volumes(folder, (*LEARNED, "test"))
    findings = [Issue("error", f.kind, f.message, (str(f.path),)) for f in dataset.faults]
    if not dataset.volumes:
        return VolumeAudit(dataset, {}, findings)
    splits, scheme = dataset.splits, dataset.scheme
    named = zip(scheme.classes[1:], scheme.values[1:], strict=True)
    classes = {name: _presence(value, splits) for name, value in named}
    findings += [Issue("error", "leak", message, files) for message, files in dataset.leaks()]
    if "val" not in splits:
        findings.append(Issue("warning", "split", "too few patients to hold some out as val"))
    for name, presence in classes.items():
        if lacking := " or ".join(split for split, n in presence.volumes.items() if not n):
            findings.append(Issue("warning", "balance", f"{name} is in no {lacking} volume"))
    findings += _remarks(dataset)
    findings.sort(key=lambda finding: LEVELS.index(finding.level))
    return VolumeAudit(dataset, classes, findings)


def _write_page(audit: VolumeAudit, line: str, table: Table, out: Path) -> Path:
    dataset, figures = audit.dataset, []
    for volume in dataset.volumes[:: len(dataset.volumes) // _SHOWN + 1]:
        scan, labels = dataset.read(volume, dataset.modalities)
        picture = slices(scan, labels, dataset.scheme.classes, dataset.modalities)
        figures.append((volume.case.name, [data_uri(picture)]))
    return write_page(
        out,
        "check",
        template="volumes",
        title=f"{dataset.name}: data check",
        summary=line,
        findings=abridged(audit.findings),
        tables=[table],
        heading="Contact sheet",
        hint="Every outline should lie on what it names, and each letter on its side of the body.",
        legend=colours(dataset.scheme.classes),
        figures=figures,
    )


def summarize(request: CheckRequest) -> Summary | None:
    if not holds_volumes(request.data):
        return None
    audit = audit_volumes(request.data)
    dataset, classes = audit.dataset, audit.classes
    sizes = {split: len(some) for split, some in dataset.splits.items()}
    held_out = any(volume.case.split != "val" for volume in dataset.val)
    facts = {
        "format": dataset.layout,
        "volumes": len(dataset.volumes),
        "modalities": dataset.modalities,
        "splits": sizes,
        "held_out": held_out,
        "classes": {name: asdict(presence) for name, presence in classes.items()},
    }
    line = f"{dataset.folder}: {len(dataset.volumes)} volumes"
    if counts := ", ".join(f"{count} {split}" for split, count in sizes.items()):
        line += f" ({', '.join(dataset.modalities)}), read as {dataset.layout}: {counts}"
        line += " (val held out by kanedge)" * held_out
    table = Table(
        "Classes",
        ["class", "value", "median ml", *(f"{split} volumes" for split in sizes)],
        [table_row(n, (c.value, c.median_ml, *c.volumes.values())) for n, c in classes.items()],
    )
    blocks: list[Table | str] = [line, table._replace(title="")] if classes else [line]
    page = partial(_write_page, audit, line, table)
    return Summary.of_audit(request.data, audit.findings, facts, blocks, (), page)
