"""What a prompted network found in one box: a mask, its uncertainty, and its area."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Size
from kanedge.io.resize import part
from kanedge.runtime.forks import lazy
from kanedge.tasks.prompted.moments import sigmoid, sigmoid_moments
from kanedge.tasks.prompted.prompts import Prompt, window
from kanedge.tasks.prompted.spec import PromptedSpec

NOTHING = np.array([0, -100, 0], np.float32).reshape(3, 1, 1)
"""The outputs that stand for a frame which cannot be measured."""


def area_doubts(outputs: Array) -> tuple[float, float]:
    """How far the area's logarithm moves with the tokens' noise, and with one unit of logit.

    All pixels share one noise vector, so each channel's effects add up over the pixels before
    the channels add in squares.
    """
    chance = sigmoid(outputs[1] - outputs[0]).ravel()
    slope = chance * (1 - chance) / (chance.sum() + 1)
    channels = outputs[2:].reshape(-1, len(slope))
    return float(np.linalg.norm(channels @ slope)), float(slope.sum())


@dataclass(frozen=True, eq=False)
class Finding:
    spec: PromptedSpec
    size: Size
    """Of the whole image."""
    prompt: Prompt
    outputs: Array
    """float32 (2 + channels, h, w) over the window: logits, then each channel times its sigma."""

    @property
    def box(self) -> Box:
        """As it was used: corrected, and stretched to hold the clicks inside the lesion."""
        return self.prompt.box

    @lazy
    def window(self) -> Box:
        return window(self.prompt, self.size, self.spec)

    def _over_window(self, plane: Array) -> Array:
        x0, y0, x1, y1 = self.window
        return cv2.resize(plane, (x1 - x0, y1 - y0))

    @lazy
    def window_mask(self) -> Array:
        """bool: the patch with most pixels in the box, and any that were clicked."""
        (left, top), (x0, y0, x1, y1) = self.window[:2], self.box
        found = self._over_window(self.outputs[1] - self.outputs[0]) > 0
        count, patches = cv2.connectedComponents(found.view(np.uint8))
        boxed = part(patches, (x0 - left, y0 - top, x1 - left, y1 - top))
        if count <= 2:
            return found if boxed.any() else np.zeros_like(found)
        areas = np.bincount(boxed.ravel(), minlength=count)
        areas[0] = 0
        kept = np.arange(count) == areas.argmax()
        for x, y, inside in self.prompt.clicks:
            if inside:
                kept[patches[int(y) - top, int(x) - left]] = True
        kept[0] = False
        return kept.take(patches)

    @lazy
    def window_moments(self) -> tuple[Array, Array]:
        """The probability's mean and its standard deviation."""
        logits = self.outputs[1] - self.outputs[0]
        deviation = np.sqrt(np.einsum("chw,chw->hw", self.outputs[2:], self.outputs[2:]))
        fine = (2 * logits.shape[1], 2 * logits.shape[0])  # The spread is a thin ridge.
        mean, spread = sigmoid_moments(cv2.resize(logits, fine), cv2.resize(deviation, fine))
        return self._over_window(mean), self._over_window(spread)

    @lazy
    def mask(self) -> Array:
        """bool (H, W) over the whole image."""
        mask = np.zeros(self.size[::-1], bool)
        part(mask, self.window)[:] = self.window_mask
        return mask

    @lazy
    def area_px(self) -> int:
        return int(np.count_nonzero(self.window_mask))

    @lazy
    def _reach(self) -> float | None:
        fit = self.spec.prompting.interval
        return fit.reach(*area_doubts(self.outputs)) if fit and self.area_px else None

    @property
    def area_interval_px(self) -> tuple[float, float] | None:
        """Holds the true area nine times in ten. None with no lesion, or no labels to fit it on."""
        if self._reach is None:
            return None
        assert self.spec.prompting.interval is not None
        times = math.exp(
            min(math.hypot(self._reach, self.spec.prompting.interval.between_sites), 10)
        )
        return self.area_px / times, min(self.area_px * times, self.size[0] * self.size[1])

    @lazy
    def check(self) -> bool:
        """Check this one: its interval is unusually wide or unknown, or it outgrows its window."""
        fit, mask = self.spec.prompting.interval, self.window_mask
        edges = zip((mask[:, 0], mask[0], mask[:, -1], mask[-1]), self.window, strict=True)
        frame = self.prompt.pane or (0, 0, *self.size)
        cut = any(edge.any() and at != end for (edge, at), end in zip(edges, frame, strict=True))
        return bool(cut or fit is None or self._reach is None or self._reach > fit.check_above)
