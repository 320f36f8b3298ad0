from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.cli.options import RunRequest

if TYPE_CHECKING:
    from kanedge.runtime.volumes.predictor import VolumePredictor


def run(predictor: "VolumePredictor", request: RunRequest) -> int:
    """Gives the number of inputs that failed."""
    raise NotImplementedError


def evaluate(
    predictor: "VolumePredictor",
    model: str,
    data: Path,
    out: Path | None,
    json: bool,
    held_out: bool,
) -> int:
    raise NotImplementedError


def check(data: Path, json: bool) -> bool | None:
    """Whether the set passes. None where it holds no volumes."""
    return None
