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
    from dataclasses import asdict
    from json import dumps

    from kanedge.data.volumes.dataset import open_volumes
    from kanedge.evaluation.volumes import evaluate_volumes

    dataset = open_volumes(data, None)
    print(dumps(asdict(evaluate_volumes(predictor, dataset, dataset.volumes))))
    return len(dataset.faults)


def check(data: Path, json: bool) -> bool | None:
    """Whether the set passes. None where it holds no volumes."""
    return None
