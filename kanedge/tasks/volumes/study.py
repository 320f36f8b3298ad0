"""All that `kanedge eval` measures of volumes, in one pass over them."""

from dataclasses import dataclass, replace

import numpy as np

from kanedge.arrays import Array
from kanedge.metrics.lesionwise import RegionScore, region_scores, rules_for
from kanedge.metrics.segmentation import IGNORE, mean_known, overlap, worst_dice
from kanedge.metrics.surfaces import surface_hd95
from kanedge.progress import tracked
from kanedge.tasks.volumes.dataset import VolumeInfo, VolumeSet
from kanedge.tasks.volumes.evaluation import VolumeEvaluation, compared, summed
from kanedge.tasks.volumes.predictor import VolumePredictor

_WORST = 8


@dataclass(frozen=True)
class ClassGap:
    """Means over the volumes that have a scale. HD95 needs both masks to hold the class."""

    hd95_mm: float | None
    true_ml: float | None
    volume_error_ml: float | None
    volume_bias_ml: float | None
    missed: int
    """Volumes that hold the class, where none was predicted."""
    spurious: int


@dataclass(frozen=True)
class ScoredVolume:
    volume: VolumeInfo
    overlap: Array
    voxels: Array
    """(classes, 2): true and predicted."""
    hd95_mm: dict[str, float]
    regions: dict[str, RegionScore]
    dice: float | None
    """Of its worst class."""


@dataclass(frozen=True)
class VolumeStudy:
    dataset: VolumeSet
    overall: VolumeEvaluation
    boundaries: dict[str, ClassGap]
    rules: str | None
    regions: dict[str, RegionScore]
    """Means over the volumes, but for the counts of lesions, which are sums."""
    scored: list[ScoredVolume]

    @property
    def worst(self) -> list[ScoredVolume]:
        flawed = [one for one in self.scored if one.dice is not None and one.dice < 100]
        return sorted(flawed, key=lambda one: one.dice or 0)[:_WORST]

    @property
    def unscaled(self) -> int:
        return sum(one.volume.grid.mm_per_unit is None for one in self.scored)


def _scored(model: VolumePredictor, dataset: VolumeSet, volume: VolumeInfo) -> ScoredVolume:
    names, (scan, truth, found) = dataset.scheme.classes, compared(model, dataset, volume)
    unlabelled, unit = truth == IGNORE, scan.grid.mm_per_unit
    overlaps = overlap(truth, found, len(names))
    truth[unlabelled] = found[unlabelled] = 0
    voxels = np.stack([np.bincount(m[m > 0], minlength=len(names)) for m in (truth, found)], 1)
    steps = scan.grid.affine[:3, :3] * (unit or 1)
    both: list[int] = np.flatnonzero(voxels.all(1)).tolist() if unit else []
    regions = region_scores(truth, found, names, steps)
    if not unit:
        regions = {n: replace(s, lesion_hd95_mm=None, hd95_mm=None) for n, s in regions.items()}
    distances = {
        names[index]: surface_hd95(truth == index, found == index, steps) for index in both
    }
    return ScoredVolume(volume, overlaps, voxels, distances, regions, worst_dice(overlaps))


def _gap(scored: list[ScoredVolume], index: int, name: str) -> ClassGap:
    pairs = [one.voxels[index].tolist() for one in scored]
    sizes = (one.volume.grid.voxel_ml for one in scored)
    ml = [(true * each, got * each) for (true, got), each in zip(pairs, sizes, strict=True) if each]
    return ClassGap(
        mean_known(one.hd95_mm.get(name) for one in scored),
        mean_known(true for true, _ in ml),
        mean_known(abs(got - true) for true, got in ml),
        mean_known(got - true for true, got in ml),
        sum(true > 0 == got for true, got in pairs),
        sum(got > 0 == true for true, got in pairs),
    )


def _region(each: list[RegionScore]) -> RegionScore:
    return RegionScore(
        float(np.mean([score.lesion_dice for score in each])),
        mean_known(score.lesion_hd95_mm for score in each),
        float(np.mean([score.dice for score in each])),
        mean_known(score.hd95_mm for score in each),
        *np.sum([(score.found, score.missed, score.spurious) for score in each], 0).tolist(),
    )


def study_volumes(model: VolumePredictor, dataset: VolumeSet) -> VolumeStudy:
    dataset = dataset.named_like(model.spec)
    names, rules = dataset.scheme.classes, rules_for(dataset.scheme.classes)
    scored = [_scored(model, dataset, volume) for volume in tracked(dataset.volumes, "scoring")]
    return VolumeStudy(
        dataset,
        summed([one.overlap for one in scored], names),
        {name: _gap(scored, index, name) for index, name in enumerate(names) if index},
        rules.name if rules else None,
        {name: _region([one.regions[name] for one in scored]) for name in scored[0].regions},
        scored,
    )
