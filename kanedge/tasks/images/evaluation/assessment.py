"""`kanedge eval` for a model of images: from a folder to all of its scores."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kanedge.tasks.images.dataset import Dataset, open_held_out, open_scored
from kanedge.tasks.images.evaluation.study import Study, study
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.provenance import unseen
from kanedge.tasks.prompted.evaluation import PromptedEvaluation, evaluate_prompted


@dataclass(frozen=True)
class Assessment:
    dataset: Dataset
    study: Study
    prompted: PromptedEvaluation | None

    @property
    def folder(self) -> Path:
        """That of the scored split, where it has one."""
        whole, split = self.dataset.folder, self.dataset.scored_split
        return whole / split if split and (whole / split).is_dir() else whole

    @property
    def caution(self) -> str | None:
        if self.dataset.flatters:
            return "The model was trained on every one of these images, so the scores flatter it."
        if self.dataset.scored_split or self.dataset.trained_on:
            return None
        return "Every image was scored. If the model was trained on this folder, use --held-out."

    def facts(self) -> dict[str, Any]:
        found = self.study
        return {
            "data": str(self.folder),
            "split": self.dataset.scored_split,
            "left_out": self.dataset.left_out,
            "trained_on": self.dataset.trained_on,
            "caution": self.caution,
            **asdict(found.overall),
            "boundaries": {name: asdict(score) for name, score in found.boundaries.items()},
            "robustness": found.robustness and asdict(found.robustness),
            "prompted": self.prompted and asdict(self.prompted),
            "worst": [{"source": str(i.example.source), "dice": i.dice} for i in found.worst],
        }


def assess(
    model: ImagePredictor, data: Path, held_out: bool, repeats: int, margin: float
) -> Assessment:
    dataset = unseen((open_held_out if held_out else open_scored)(data), model.spec.trained_on)
    found, prompted = study(model, dataset, repeats, margin), None
    if model.spec.prompted:
        prompted = evaluate_prompted(model, dataset, dataset.examples, margin)
    return Assessment(dataset, found, prompted)
