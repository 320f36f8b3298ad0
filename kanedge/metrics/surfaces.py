"""How far a predicted surface lies from the true one."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from kanedge.arrays import Array, bounds
from kanedge.metrics.boundaries import hd95


def surface_hd95(truth: Array, predicted: Array, steps: Array) -> float:
    """HD95 between the regions' outermost voxels.

    Both are bool and not empty. Each column of `steps` is the move along one of their axes.
    """
    box = bounds(truth | predicted)
    true, found = (
        np.argwhere(region[box] > ndimage.binary_erosion(region[box])) @ steps.T
        for region in (truth, predicted)
    )
    return hd95(KDTree(found).query(true)[0], KDTree(true).query(found)[0])
