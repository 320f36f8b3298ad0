"""Frame in, result out: the one deployed path, whichever back end runs the network."""

from collections.abc import Sequence

import numpy as np

from kanedge.arrays import Array, Box, Boxes, Click, Mask, Rgb, Size
from kanedge.errors import InputError
from kanedge.io.photos import Photo
from kanedge.metrics.severity import leaf_pct, severity_pct
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.forks import FORK_GUARD
from kanedge.runtime.masks import class_mask
from kanedge.tasks.images.quality import split_score
from kanedge.tasks.images.resize import network_input
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.screening import unmeasurable
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.tiles import scaled, tiled_logits


class ImagePredictor:
    def __init__(self, spec: ImageSpec, backend: Backend, label: str = "") -> None:
        self.spec, self.backend, self.label = spec, backend, label
        """`label` is the name and a digest of the weights, which tells a retrained model apart."""

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    @FORK_GUARD
    def predict(self, rgb: Rgb, box: Boxes = None, clicks: Sequence[Click] | None = None) -> Result:
        """Segment and measure an upright uint8 (H, W, 3) RGB frame, or a grey (H, W) one.

        A prompted model needs `box`: (x0, y0, x1, y1) with ends excluded, or a list of those.
        Each click is (x, y, whether that pixel is inside the lesion).
        """
        if not isinstance(rgb, np.ndarray):
            raise InputError(f"predict takes a NumPy array, not {type(rgb).__name__}")
        if rgb.ndim == 2:
            rgb = np.dstack([rgb] * 3)
        if rgb.dtype != np.uint8 or rgb.ndim != 3 or rgb.shape[2] != 3 or not rgb.size:
            raise InputError(f"predict takes uint8 (H, W, 3) RGB, not {rgb.dtype} {rgb.shape}")
        return self.predict_photo(Photo(rgb, (rgb.shape[1], rgb.shape[0])), box, clicks)

    def predict_photo(
        self,
        photo: Photo,
        box: Boxes = None,
        clicks: Sequence[Click] | None = None,
        panes: Sequence[Box] = (),
    ) -> Result:
        """`panes` are the scans on a scanner's screen. A prompted model sees only its own."""
        spec = self.spec
        if box is not None or clicks:
            raise InputError("this model looks at the whole image, and takes no box or click")
        pixels = (
            scaled(photo.rgb, photo.size, spec) if spec.tiling else network_input(photo.rgb, spec)
        )
        if pixels is photo.rgb:  # The result keeps it, and the caller may reuse its buffer.
            pixels = pixels.copy()
        doubt = photo.doubt or unmeasurable(pixels, spec)
        if spec.tiling:
            logits = tiled_logits(self.backend.logits, pixels, spec)
            return self.interpret(pixels, logits, photo.size, doubt)
        return self.run(pixels, photo.size, doubt)

    def run(self, pixels: Rgb, size: Size, doubt: str | None = None) -> Result:
        """From the network's input, which stands for an image of `size`."""
        logits, mask = self.backend.segment(pixels)
        return self.interpret(pixels, logits, size, doubt, mask)

    def interpret(
        self,
        pixels: Rgb,
        logits: Array,
        size: Size,
        doubt: str | None = None,
        mask: Mask | None = None,
    ) -> Result:
        logits, score = logits[: len(self.spec.classes)], split_score(logits, self.spec)[1]
        if mask is None:
            mask = class_mask(logits, (pixels.shape[1], pixels.shape[0]))
        severity = None if doubt else severity_pct(mask, self.spec)
        leaf = None if doubt else leaf_pct(mask, self.spec)
        if severity is None and self.spec.lesion:
            doubt = doubt or "no leaf in the frame"
        return Result(
            self.spec, size, pixels, logits, mask, severity, doubt, ood_score=score, leaf_pct=leaf
        )
