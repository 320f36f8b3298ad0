"""Accuracy on labelled images, through the deployed path and at each image's own size."""

from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.evaluation.scores import Evaluation, evaluate

__all__ = ["ClassMatch", "Evaluation", "evaluate"]
