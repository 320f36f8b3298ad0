from collections.abc import Sequence
from pathlib import Path

from kanedge.compiler.evidence import Evidence, JudgedSet
from kanedge.runtime.signals.spec import SignalSpec


def drawn(spec: SignalSpec) -> JudgedSet:
    raise NotImplementedError


def gather(spec: SignalSpec, folders: Sequence[Path], unlabelled: Path | None) -> Evidence:
    raise NotImplementedError
