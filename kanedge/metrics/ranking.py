"""The area under the ROC curve."""

import numpy as np

from kanedge.arrays import Array


def auroc_of_counts(counts: Array) -> float | None:
    """From (2, levels): how many negatives and how many positives have each score, lowest first."""
    negative, positive = counts.astype(float)
    pairs = negative.sum() * positive.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else None


def auroc(scores: Array, positive: Array) -> float | None:
    """The chance that a positive outscores a negative. Ties count half."""
    levels, rank = np.unique(scores, return_inverse=True)
    counts = np.bincount(rank + len(levels) * positive, minlength=2 * len(levels))
    return auroc_of_counts(counts.reshape(2, len(levels)))
