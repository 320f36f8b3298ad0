from pathlib import Path
from typing import TYPE_CHECKING

from kanedge.cli.options import RunRequest

if TYPE_CHECKING:
    from kanedge.runtime.signals.predictor import SignalPredictor


def run(predictor: "SignalPredictor", request: RunRequest) -> int:
    """Gives the number of inputs that failed."""
    raise NotImplementedError


def evaluate(
    predictor: "SignalPredictor",
    model: str,
    data: Path,
    out: Path | None,
    json: bool,
    held_out: bool,
) -> int:
    raise NotImplementedError


def check(data: Path, json: bool) -> bool | None:
    """Whether the set passes. None where it holds no signals."""
    return None
