"""`kanedge adapt`: from a model's name and a folder of scans to a checkpoint and its report."""

from pathlib import Path

from kanedge import shipped
from kanedge.compiler.validation.gate import Limits
from kanedge.files import write_whole
from kanedge.models.checkpoint import check_destination
from kanedge.tasks.images.dataset import open_boxed
from kanedge.training.adaptation.bases import is_published, load_base, own_base
from kanedge.training.adaptation.job import AdaptationReport, adapt
from kanedge.training.adaptation.scans import MOST_SCANS, boxed_scans, unboxed_scans
from kanedge.training.job import store


def report_path(out: Path) -> Path:
    return out.with_suffix(".adaptation.json")


def adapt_folder(
    model: str, images: Path, out: Path, boxes: bool, channels: int, minutes: float, drop: float
) -> tuple[AdaptationReport, int]:
    """The report, and how many files could not be read."""
    limits = Limits.checked("gate", {"dice": drop})
    base = None if is_published(model) else own_base(model)  # Refused before any image is read.
    check_destination(out, [shipped.locate(model, True)] if base else [])
    if boxes:
        dataset = open_boxed(images)
        scans, left_out = boxed_scans(dataset, MOST_SCANS), dataset.left_out
    else:
        scans, left_out = unboxed_scans(images, MOST_SCANS)
    adapted = adapt(base or load_base(model, scans), scans, channels, minutes, limits)
    store(adapted.model, lambda: adapted.calibration_data, out)
    write_whole(report_path(out), adapted.report.model_dump_json(indent=2).encode() + b"\n")
    return adapted.report, left_out
