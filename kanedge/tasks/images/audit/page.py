"""The audit's page, with its contact sheet."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kanedge.data.audit import abridged
from kanedge.reports import write_page
from kanedge.reports.pictures import SIDE, legend, thumbnail
from kanedge.tasks.images.audit import Audit

_MOST_PICTURES, _MOST_PAIRS, _MOST_OF_A_KIND = 60, 12, 200


@dataclass(frozen=True)
class _Cell:
    name: str
    split: str
    uri: str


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

    def cell(row: int) -> _Cell:
        example = dataset.examples[row]
        photo, mask = dataset.read(example, (SIDE, SIDE))
        picture = thumbnail(photo.rgb, mask, audit.spec)
        return _Cell(dataset.name_of(example), stats.splits[row], picture)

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
