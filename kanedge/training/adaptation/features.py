"""What a SAM's frozen trunk makes of some views. Only its head learns, so the trunk runs once."""

import time
from dataclasses import dataclass
from itertools import cycle, islice

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from kanedge.arrays import Mask
from kanedge.errors import InputError
from kanedge.models.forward import through_trunk
from kanedge.models.sam.bayes import BayesSAM
from kanedge.progress import tracked
from kanedge.tasks.prompted.augment import Changes
from kanedge.tasks.prompted.findings import Finding
from kanedge.tasks.prompted.prompts import Prompt, view
from kanedge.tasks.prompted.spec import PromptedSpec
from kanedge.training.adaptation.scans import BoxedScan

PAPERS_CHANGES = Changes(45, (0.75, 1.25), (0.5, 1.5), 0.1, (0.01, 0.2))
_CELLS = 384  # sampled from each view
_VIEWS_PER_SCAN, _MOST_VIEWS = 4, 1200


@dataclass(frozen=True)
class TrunkFeatures:
    tokens: Tensor
    """(views, 1, width)"""
    features: Tensor
    """(views, C, cells, 1). The layer that reads them is 1x1, so any cells will do."""
    labels: Tensor
    """(views, 2 * cells, 2): what the unadapted model said of the unchanged image."""
    plain: int
    """So many of the first views are of unchanged images."""

    def batch(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        chosen = torch.randperm(len(self.tokens), generator=generator)[:count]
        return self.tokens[chosen], self.features[chosen], self.labels[chosen]


def _sampled(features: Tensor, label: Mask, rng: Generator) -> tuple[Tensor, Tensor]:
    """Cells from everywhere, but mostly near the lesion."""
    height, width = features.shape[2:]
    fine = cv2.resize(
        label.astype(np.float32), (2 * width, 2 * height), interpolation=cv2.INTER_AREA
    )
    blocks = fine.reshape(height, 2, width, 2).transpose(0, 2, 1, 3).reshape(-1, 2, 2)
    cover = blocks.mean((1, 2)).reshape(height, width)
    near = (
        cv2.GaussianBlur(cover, (0, 0), 1 + 0.15 * float(cover.sum()) ** 0.5).ravel().astype(float)
    )
    often = near * (1 - near).clip(0) + 1e-12
    cells = rng.choice(len(near), _CELLS, p=0.5 * often / often.sum() + 0.5 / len(near))
    return features.flatten(2)[:, :, cells, None], torch.tensor(blocks[cells]).view(1, -1, 2)


@torch.no_grad()
def trunk_features(
    network: BayesSAM, spec: PromptedSpec, scans: list[BoxedScan], minutes: float
) -> TrunkFeatures:
    """Each scan as it is, and then changed in the paper's ways, for as long as the time lasts."""
    rng, start = np.random.default_rng(0), time.monotonic()
    views, outlined = [], []
    for scan in tracked(scans, "outlining"):
        prompt, size = Prompt(scan.box), (scan.rgb.shape[1], scan.rgb.shape[0])
        tokens, features = through_trunk(network, spec, view(scan.rgb, prompt, spec))
        finding = Finding(
            spec, size, prompt, network.head(tokens, network.maps(features))[0].numpy()
        )
        views.append((tokens, *_sampled(features, finding.window_mask, rng)))
        if finding.area_px:
            outlined.append((cv2.cvtColor(scan.rgb, cv2.COLOR_RGB2GRAY), finding.mask))
        if len(views) >= 4 and time.monotonic() - start > 30 * minutes:
            break
    if not outlined:
        raise InputError("the model outlines nothing in these images, so it cannot learn from them")
    plain, count = len(views), min(_MOST_VIEWS, _VIEWS_PER_SCAN * len(outlined))
    for grey, mask in tracked(list(islice(cycle(outlined), count)), "augmenting"):
        pixels, label = PAPERS_CHANGES.prompted(grey, mask, spec, rng)
        tokens, features = through_trunk(network, spec, pixels)
        views.append((tokens, *_sampled(features, label, rng)))
        if time.monotonic() - start > 60 * minutes:
            break
    tokens, features, labels = map(torch.cat, zip(*views, strict=True))
    return TrunkFeatures(tokens, features, labels, plain)
