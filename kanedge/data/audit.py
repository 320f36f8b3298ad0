"""What `kanedge check` says of a data set. Only an error fails it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

LEVELS = ("error", "warning", "note")


@dataclass(frozen=True)
class Issue:
    level: Literal["error", "warning", "note"]
    kind: str
    message: str
    files: tuple[str, ...] = ()


def abridged(findings: list[Issue], most: int = 20) -> list[Issue]:
    """At most `most` of each kind, and then a count of the rest."""
    kinds = defaultdict(list)
    for finding in findings:
        kinds[finding.level, finding.kind].append(finding)
    shown = []
    for (level, kind), alike in kinds.items():
        shown += alike[:most]
        if rest := len(alike[most:]):
            shown.append(Issue(level, kind, f"and {rest} more like this, which --json lists"))
    return shown


def passes(findings: list[Issue]) -> bool:
    return all(finding.level != "error" for finding in findings)
