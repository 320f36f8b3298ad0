"""With no operator: a box around the likeliest breast lesion in a scan, or none."""

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Rgb, Size
from kanedge.loading import load_for_images
from kanedge.tasks.prompted.boxes import USUAL_SLACK, box_around

FINDER = "ultrasound-finder"


def likeliest(margin: Array, size: Size) -> Box | None:
    """Around the patch with the most evidence. `margin` is the lesion's logit over the scan."""
    count, patches = cv2.connectedComponents((margin > 0).view(np.uint8))
    if count < 2:
        return None
    evidence = np.bincount(patches.ravel(), margin.clip(0).ravel() ** 2)
    corners = (
        np.reshape(box_around(patches == evidence.argmax()), (2, 2)) / margin.shape[::-1] * size
    )
    corners += USUAL_SLACK * max(size) * np.array([[-1], [1]])
    x0, y0, x1, y1 = corners.round().clip(0, size).astype(int).ravel().tolist()
    return x0, y0, x1, y1


class Detector:
    def __init__(self, threads: int | None = None, backend: str | None = None) -> None:
        self._model = load_for_images(FINDER, threads, backend)
        self.backend = self._model.backend

    def propose(self, rgb: Rgb) -> Box | None:
        """None where it sees no lesion, and for a scan unlike those that it was trained on."""
        result = self._model.predict(rgb)
        if result.logits is None or result.reason or result.quality:
            return None
        # A probe has no left or right, and two looks miss less than one.
        mirrored = self.backend.logits(cv2.flip(result.pixels, 1))[: len(result.logits)]
        logits = (result.logits + mirrored[..., ::-1]) / 2
        margin = cv2.resize(logits[1] - logits[0], result.spec.size)
        return likeliest(margin, result.size)
