"""All that `kanedge eval` measures, in one pass over the images."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.data.example import Example
from kanedge.errors import InputError
from kanedge.metrics.boundaries import BoundaryScore, OutlineGap, boundary_score, outline_gap
from kanedge.metrics.segmentation import IGNORE, worst_dice
from kanedge.progress import tracked
from kanedge.tasks.images.dataset import Dataset
from kanedge.tasks.images.evaluation.cases import CaseReader, read_case
from kanedge.tasks.images.evaluation.match import ClassMatch
from kanedge.tasks.images.evaluation.robustness import Robustness, disturbed, robustness
from kanedge.tasks.images.evaluation.scores import Evaluation, ImageScore, score_image, summed
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import ImageSpec

_LEAF_STEP_PX, _FINE_STEP_PX = 5, 3  # Between keypoints, as U-PKAN spaces them on leaves and pits.
_WORST, _MOST_MISSED = 12, 48
_PADDING = 0.2  # of a class's mean area


@dataclass(frozen=True)
class Scored:
    example: Example
    score: ImageScore
    dice: float | None
    """Of its worst class but the background. None where neither mask has one."""
    missed: bool
    """Its mask has a class of which no pixel was found."""


@dataclass(frozen=True)
class Study:
    overall: Evaluation
    boundaries: dict[str, BoundaryScore]
    robustness: Robustness | None
    images: list[Scored]
    read: CaseReader

    @property
    def worst(self) -> list[Scored]:
        """Those wholly missed, and then the others.

        Each group goes by the wrong share of a class's area, padded so that a stray speck is not
        the worst.
        """
        common, areas = np.stack([image.score.overlap[1:] for image in self.images]).T
        padding = _PADDING * areas.sum(1) / np.maximum(np.count_nonzero(areas, 1), 1) + 1
        wrong = ((areas - 2 * common) / (areas + padding[:, None])).max(0)
        ranked = [self.images[i] for i in np.argsort(-wrong, kind="stable") if wrong[i]]
        missed = [image for image in ranked if image.missed]
        return missed[:_MOST_MISSED] + [image for image in ranked if not image.missed][:_WORST]


class _Outlines:
    def __init__(self, names: tuple[str, ...], spec: ImageSpec) -> None:
        self._step = _LEAF_STEP_PX if spec.host else _FINE_STEP_PX
        self._gaps: dict[str, list[OutlineGap]] = {name: [] for name in names[1:]}
        self._lone: Counter[tuple[str, bool]] = Counter()

    def add(self, truth: Mask, predicted: Mask, overlap: Array) -> None:
        labelled, names = truth != IGNORE, list(self._gaps)
        for index in np.flatnonzero(overlap[1:, 1]).tolist():
            true, found = truth == index + 1, (predicted == index + 1) & labelled
            if true.any() and found.any():
                self._gaps[names[index]].append(outline_gap(true, found, self._step))
            else:
                self._lone[names[index], bool(true.any())] += 1

    def scores(self) -> dict[str, BoundaryScore]:
        return {
            name: boundary_score(gaps, self._lone[name, True], self._lone[name, False])
            for name, gaps in self._gaps.items()
        }


def study(
    model: ImagePredictor, dataset: Dataset, repeats: int = 0, read: CaseReader = read_case
) -> Study:
    """Score all of the set's examples, and `repeats` times more under changed light and noise."""
    if repeats == 1:
        raise InputError("one repeat has no spread. Give --repeats 2 or more: U-PKAN uses 10.")
    spec, rng = model.spec, np.random.default_rng(0)
    match = ClassMatch(dataset, spec)
    images, outlines = [], _Outlines(match.names, spec)
    runs: list[list[ImageScore]] = [[] for _ in range(repeats)]
    for example in tracked(dataset.examples, "scoring"):
        if not (case := read(dataset, example, spec)):
            continue
        result = model.predict_photo(case.photo, case.box)
        score = score_image(match, case.truth, result)
        unfound = np.flatnonzero(score.overlap[1:, 0] == 0) + 1
        missed = bool(np.isin(case.truth, unfound).any())
        images.append(Scored(example, score, worst_dice(score.overlap), missed))
        outlines.add(case.truth, match.in_set_classes(result.mask), score.overlap)
        # Noise added before the photo is shrunk would be averaged away.
        seen = case.photo.rgb if case.box else result.pixels
        for run in runs:
            again = model.predict_photo(replace(case.photo, rgb=disturbed(seen, rng)), case.box)
            run.append(score_image(match, case.truth, again))
    if not images:
        raise InputError(f"{dataset.folder}: no image to score has a lesion to put a box around")
    return Study(
        summed([image.score for image in images], match.names),
        outlines.scores(),
        robustness([summed(run, match.names) for run in runs]) if runs else None,
        images,
        read,
    )
