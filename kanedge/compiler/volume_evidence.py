from collections.abc import Sequence
from pathlib import Path

from kanedge.compiler.evidence import Evidence, JudgedSet
from kanedge.runtime.volumes.spec import VolumeSpec


def drawn(spec: VolumeSpec) -> JudgedSet:
    raise NotImplementedError


def gather(spec: VolumeSpec, folders: Sequence[Path], unlabelled: Path | None) -> Evidence:
    raise NotImplementedError
