"""What `kanedge run`, `eval` and `check` ask of a task, and what it answers."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kanedge.arrays import Size
from kanedge.data.audit import Issue, abridged, passes
from kanedge.data.folders import PhotoFolders
from kanedge.io.writers import Form

if TYPE_CHECKING:
    from kanedge.fleet.recorder import RecorderSettings
    from kanedge.reports.tables import Table

_FEW_FILES = 20


@dataclass(frozen=True)
class RunRequest:
    """The options of `kanedge run`. A task reads those that concern it."""

    load: Callable[[bool], Any]
    """Gives the predictor. Its argument is `kanedge.load`'s `brief`."""
    sources: list[str]
    form: Form
    out: Path | None
    overlay: bool
    max_frames: int | None
    link: "RecorderSettings | None"
    per_leaf: bool
    bit_depth: int | None
    topic: str | None
    breast_words: tuple[str, ...]
    boxes: list[list[float]]
    clicks: list[tuple[float, float, bool]]
    auto_box: bool
    threads: int | None
    backend: str | None
    lead: str | None = None

    @property
    def few_files(self) -> bool:
        return len(self.sources) <= _FEW_FILES and not any(Path(s).is_dir() for s in self.sources)


class Failures(NamedTuple):
    inputs: int
    last_cause: str | None = None
    """Given only where it is safe to log, as a patient's file name is not."""


@dataclass(frozen=True)
class EvalRequest:
    data: Path
    held_out: bool
    repeats: int
    margin: int
    folders: PhotoFolders = field(default_factory=PhotoFolders)
    lead: str | None = None


@dataclass(frozen=True)
class CheckRequest:
    data: Path
    page: Path | None
    size: Size | None
    host: tuple[str, ...] | None
    lesion: tuple[str, ...] | None
    lead: str | None = None


@dataclass(frozen=True)
class Summary:
    """The result of `eval` or `check`, in each form that the command can show."""

    facts: dict[str, Any]
    """For --json."""
    blocks: Sequence["Table | str"]
    """For a terminal."""
    failed: bool = False
    cautions: Sequence[str] = ()
    write_page: Callable[[Path], Path] | None = None

    @classmethod
    def of_audit(
        cls,
        data: Path,
        findings: list[Issue],
        facts: dict[str, Any],
        blocks: Sequence["Table | str"],
        cautions: Sequence[str] = (),
        write_page: Callable[[Path], Path] | None = None,
    ) -> "Summary":
        passed, listed = passes(findings), [asdict(finding) for finding in findings]
        facts = {"data": str(data), "passed": passed, **facts, "findings": listed}
        lines = [f"{finding.level}: {finding.message}" for finding in abridged(findings)]
        verdict = "No errors." if passed else "It has errors to fix."
        return cls(facts, [*blocks, *lines, verdict], not passed, cautions, write_page)
