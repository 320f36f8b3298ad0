"""How far a predicted outline lies from the true one, in pixels of the image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array

_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_CORNER_PX = 2.0
_EXACT_TREE: dict[str, bool | int | float | str] = {"algorithm": 4}  # FLANN_INDEX_KDTREE_SINGLE


@dataclass(frozen=True)
class OutlineGap:
    """One class in one image."""

    hd95: float
    keypoints: int
    total: float
    """The sum of the keypoints' distances."""
    squares: float
    """The sum of their squares."""
    spread: float
    """The sum of the keypoints' squared distances from their own centre."""


@dataclass(frozen=True)
class BoundaryScore:
    """Over the images where both masks hold the class. The rest are only counted."""

    hd95_px: float | None
    keypoint_error_px: float | None
    keypoint_mse: float | None
    keypoint_r2: float | None
    images: int
    missed: int
    """Images that hold the class, where none was predicted."""
    spurious: int
    """Images without it, where some was."""


def hd95(forward: Array, backward: Array) -> float:
    """From the distances each way between two boundaries: the larger of their 95th percentiles."""
    return float(max(np.percentile(forward, 95), np.percentile(backward, 95)))


def _edge(region: Array) -> Array:
    """float32 (points, 2) as x, y."""
    inner = cv2.erode(region, _CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return cv2.findNonZero(region - inner).reshape(-1, 2).astype(np.float32)


def _distances(points: Array, edge: Array) -> Array:
    """From each point to the edge's nearest. A distance transform would cost the whole image."""
    # OpenCV 4.5 has only this name for it, which the type stubs leave out.
    tree = cv2.flann_Index(edge, _EXACT_TREE)  # type: ignore[attr-defined]
    nearest = tree.knnSearch(points.astype(np.float32), 1)[0]
    return np.hypot(*(edge[nearest[:, 0].astype(np.intp)] - points).T, dtype=np.float64)


def keypoints(region: Array, step: int) -> Array:
    """(points, 2) as x, y: every `step`th pixel along each outline, and its corners."""
    outlines = cv2.findContours(region, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    corners = [cv2.approxPolyDP(outline, _CORNER_PX, True) for outline in outlines]
    points = np.concatenate([*(outline[::step] for outline in outlines), *corners])
    return np.unique(points.reshape(-1, 2), axis=0)


def outline_gap(truth: Array, predicted: Array, step: int) -> OutlineGap:
    """From two bool (H, W) regions, neither of them empty.

    Each true keypoint is matched with the nearest point of the predicted outline.
    """
    x, y, width, height = cv2.boundingRect((truth | predicted).view(np.uint8))
    true, found = (r[y : y + height, x : x + width].astype(np.uint8) for r in (truth, predicted))
    true_edge, found_edge = _edge(true), _edge(found)
    gaps = _distances(points := keypoints(true, step), found_edge)
    return OutlineGap(
        hd95=hd95(_distances(true_edge, found_edge), _distances(found_edge, true_edge)),
        keypoints=len(points),
        total=float(gaps.sum()),
        squares=float(gaps @ gaps),
        spread=float(((points - points.mean(0)) ** 2).sum()),
    )


def boundary_score(gaps: Sequence[OutlineGap], missed: int, spurious: int) -> BoundaryScore:
    """Distances are means over images. R² pools their sums, as a speck's own could be anything."""
    if not gaps:
        return BoundaryScore(None, None, None, None, 0, missed, spurious)
    each = [(gap.hd95, gap.total / gap.keypoints, gap.squares / gap.keypoints) for gap in gaps]
    distance, error, mse = np.mean(each, 0).tolist()
    spread = sum(gap.spread for gap in gaps)
    r2 = 1 - sum(gap.squares for gap in gaps) / spread if spread else None
    return BoundaryScore(distance, error, mse, r2, len(gaps), missed, spurious)
