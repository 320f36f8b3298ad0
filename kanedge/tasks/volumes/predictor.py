"""Scan in, mask out, on the scan's own grid."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.errors import InputError
from kanedge.io.volumes.modalities import read_scan
from kanedge.io.volumes.scan import Volume, scan_of
from kanedge.io.volumes.search import one_scan
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.volumes.spec import VolumeSpec
from kanedge.tasks.volumes.view import VolumeView, view_of
from kanedge.tasks.volumes.windows import blended_slabs

_TOO_WIDE = 2  # times the widest training scan


def _doubts(view: VolumeView, spec: VolumeSpec) -> tuple[str, ...]:
    """A model of cropped scans finds its organ all over a whole head."""
    extent = [side * mm for side, mm in zip(view.levels.shape[2::-1], spec.voxel_mm, strict=True)]
    if all(
        own <= _TOO_WIDE * most for own, most in zip(extent, spec.extent_mm or extent, strict=True)
    ):
        return ()
    spans = "{:.0f}x{:.0f}x{:.0f} mm"
    return (
        f"unfamiliar: it spans {spans.format(*extent)}, and no training scan more than "
        f"{spans.format(*spec.extent_mm or ())}",
    )


@dataclass(frozen=True, eq=False)
class VolumeResult:
    """Whatever costs time is worked out when first asked for."""

    spec: VolumeSpec
    scan: Volume
    mask: Mask
    """uint8 (i, j, k) as the scan is stored: indices into the model's classes."""
    notes: tuple[str, ...]
    """What had to be assumed, cannot be known, or is reason to doubt the mask."""

    @property
    def affine(self) -> Array:
        return self.scan.grid.affine

    @cached_property
    def voxels(self) -> dict[str, int]:
        """Of each class but the background."""
        counts = np.bincount(self.mask[self.mask > 0], minlength=len(self.spec.classes))
        return dict(zip(self.spec.classes[1:], counts[1:].tolist(), strict=True))

    @property
    def volumes_ml(self) -> dict[str, float] | None:
        """None where the file gives no scale."""
        each = self.scan.grid.voxel_ml
        return None if each is None else {name: n * each for name, n in self.voxels.items()}

    def to_nifti(self) -> Any:
        """A nibabel image, placed as the scan is, with the label values of the training set."""
        from kanedge.io.volumes.nifti import label_image

        values = list(self.spec.labels.values())
        return label_image(np.array(values, np.min_scalar_type(max(values)))[self.mask], self.scan)


class VolumePredictor:
    def __init__(self, spec: VolumeSpec, backend: Backend, label: str = "") -> None:
        self.spec, self.backend, self.label = spec, backend, label

    @property
    def classes(self) -> list[str]:
        return list(self.spec.classes)

    def predict(self, volume: Any, affine: Array | None = None) -> VolumeResult:
        """Segment a volume's file, one case's files or folder, a nibabel image, or an array.

        An array is (i, j, k), or (i, j, k, modalities) in the model's order. It needs its 4x4
        `affine`, from voxels to millimetres towards the right, front and head, as nibabel has it.
        """
        if isinstance(volume, np.ndarray) != (affine is not None):
            raise InputError(
                "an array needs its affine, and nothing else takes one. For 1 mm voxels that run "
                "to the right, front and head, give numpy.eye(4)."
            )
        if affine is not None:
            return self.predict_scan(scan_of("the array", volume, affine))
        paths = volume if isinstance(volume, Sequence) and not isinstance(volume, str) else [volume]
        if paths and all(isinstance(path, str | os.PathLike) for path in paths):
            files = one_scan([Path(path) for path in paths], self.spec.modalities)
            return self.predict_scan(read_scan(files, self.spec.modalities))
        from kanedge.io.volumes.nifti import from_image

        return self.predict_scan(from_image(volume))

    def predict_scan(self, scan: Volume) -> VolumeResult:
        view = view_of(scan, self.spec)
        mask = view.mask(blended_slabs(self.backend.logits, view.levels, self.spec))
        return VolumeResult(self.spec, scan, mask, scan.notes + _doubts(view, self.spec))
