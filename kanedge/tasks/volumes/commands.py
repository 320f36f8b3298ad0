"""`run`, `eval` and `check`, where the model or the data is of volumes."""

import sys
from dataclasses import asdict
from itertools import islice
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.cli import tables
from kanedge.cli.options import RunRequest
from kanedge.errors import InputError, require_extra

if TYPE_CHECKING:
    from kanedge.tasks.volumes.predictor import VolumePredictor

_MOST_OF_A_KIND = 20


def run(predictor: "VolumePredictor", request: RunRequest) -> int:
    """Gives the number of inputs that failed."""
    from kanedge.io.nifti.search import Unusable
    from kanedge.tasks.volumes import run as volumes

    if request.link:
        raise InputError(
            "a volume is a patient's scan, so its name, mask and sizes never go to MQTT. "
            "Use --out, --json or --csv."
        )
    items = volumes.segmented(predictor, request.sources, request.out, request.overlay)
    if request.csv:
        write = volumes.csv_rows(sys.stdout, predictor.classes)
    else:
        write = (volumes.json_lines if request.json else volumes.text_lines)(sys.stdout)
    failures = 0
    for item in islice(items, request.most):
        failures += isinstance(item, Unusable)
        write(item)
    return failures


def evaluate(
    predictor: "VolumePredictor",
    model: str,
    data: Path,
    out: Path | None,
    json: bool,
    held_out: bool,
) -> int:
    require_extra("volumes", "Scoring volumes")
    from kanedge.progress import say
    from kanedge.tasks.volumes import report as page
    from kanedge.tasks.volumes.dataset import open_scored_volumes
    from kanedge.tasks.volumes.study import study_volumes

    study = study_volumes(predictor, dataset := open_scored_volumes(data, held_out))
    if json:
        split = dataset.scored_split
        facts = {
            "model": model,
            "data": str(data / split if split and (data / split).is_dir() else data),
            "split": split,
            "left_out": len(dataset.faults),
            "images": study.overall.volumes,
            **asdict(study.overall),
            "boundaries": {name: asdict(gap) for name, gap in study.boundaries.items()},
            "rules": study.rules,
            "regions": {name: asdict(score) for name, score in study.regions.items()},
            "worst": [{"source": v.volume.case.files.name, "dice": v.dice} for v in study.worst],
        }
        print(dumps(facts))
    else:
        for table in page.score_tables(study):
            print(table.title)
            tables.show(table.headings, table.rows)
            print()
        print(page.summary(study))
    for caution in page.cautions(study):
        say(caution)
    if out:
        say(f"Wrote {page.write_scores(predictor, study, out)}")
    return len(dataset.faults)


def check(data: Path, json: bool, out: Path | None = None) -> bool | None:
    """Whether the set passes. None where it holds no volumes."""
    from kanedge.data.audit import abridged
    from kanedge.progress import say
    from kanedge.tasks.volumes import report as page
    from kanedge.tasks.volumes.audit import audit_volumes, holds_volumes

    if not holds_volumes(data):
        return None
    audit = audit_volumes(data)
    findings = abridged(audit.findings, _MOST_OF_A_KIND)
    if json:
        facts = {
            "data": str(data),
            "passed": audit.passed,
            "format": audit.dataset.layout,
            "volumes": len(audit.dataset.volumes),
            "modalities": audit.dataset.modalities,
            "splits": {split: len(some) for split, some in audit.splits.items()},
            "held_out": audit.held_out,
            "classes": {name: asdict(presence) for name, presence in audit.classes.items()},
            "findings": [asdict(finding) for finding in audit.findings],
        }
        print(dumps(facts))
    else:
        print(page.audit_summary(audit))
        if (table := page.class_table(audit)).rows:
            tables.show(table.headings, table.rows)
        for finding in findings:
            print(f"{finding.level}: {finding.message}")
        print("No errors." if audit.passed else "It has errors to mend.")
    if out:
        say(f"Wrote {page.write_audit(audit, findings, out)}")
    return audit.passed
