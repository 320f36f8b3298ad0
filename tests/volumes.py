"""Small drawn sets of volumes, in each layout."""

import json
from pathlib import Path

import nibabel
import numpy as np
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

from kanedge.data.synthetic.volumes import draw_head
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.volumes.predictor import VolumePredictor
from kanedge.tasks.volumes.spec import VolumeSpec

BRATS_2024 = ("background", "netc", "snfh", "et", "rc")
NEW_NAMES, OLD_NAMES = ("-t1n", "-t1c", "-t2w", "-t2f"), ("_t1", "_t1ce", "_t2", "_flair")


def save(path: Path, voxels, affine=None, units="mm") -> Path:
    image = nibabel.Nifti1Image(voxels, np.eye(4) if affine is None else affine)
    image.header.set_xyzt_units(units)
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(image, path)
    return path


def heads(count, shape=(16, 24, 16), modalities=1, classes=3):
    for seed in range(count):
        voxels, labels = draw_head(shape, modalities, classes, np.random.default_rng(seed))
        yield voxels[..., 0] if modalities == 1 else voxels, labels


def write_volumes(folder: Path, train=6, val=2, shape=(16, 24, 16), modalities=1) -> Path:
    """The plain layout, with the classes background, rim and core."""
    for index, (voxels, labels) in enumerate(heads(train + val, shape, modalities)):
        split = folder / ("train" if index < train else "val")
        save(split / "images" / f"head_{index}.nii.gz", voxels)
        save(split / "labels" / f"head_{index}.nii.gz", labels)
    (folder / "classes.txt").write_text("background\nrim\ncore\n")
    return folder


def write_brats(folder: Path, patients=3, visits=1, old=False, classes=BRATS_2024) -> Path:
    """The old releases have the values 1, 2 and 4."""
    for index, (voxels, labels) in enumerate(heads(patients * visits, (24, 24, 24), 4, 5 - old)):
        name = f"BraTS-GLI-{index // visits:05}-{100 + index % visits}"
        name = f"BraTS20_Training_{index:03}" if old else name
        for channel, ending in enumerate(OLD_NAMES if old else NEW_NAMES):
            save(folder / name / f"{name}{ending}.nii.gz", voxels[..., channel])
        values = np.where(labels == 3, 4, labels).astype(np.uint8) if old else labels
        save(folder / name / f"{name}{'_' if old else '-'}seg.nii.gz", values)
    if classes:
        (folder / "classes.txt").write_text("\n".join(classes))
    return folder


def write_decathlon(folder: Path, count=3, nnunet=False) -> Path:
    """Two modalities: in 4D files, or in nnU-Net's file for each."""
    for index, (voxels, labels) in enumerate(heads(count + 1, modalities=2)):
        images = folder / ("imagesTr" if index < count else "imagesTs")
        for channel in range(2 * nnunet):
            save(images / f"case_{index:03}_{channel:04}.nii.gz", voxels[..., channel])
        if not nnunet:
            save(images / f"case_{index:03}.nii.gz", voxels)
        if index < count:
            save(folder / "labelsTr" / f"case_{index:03}.nii.gz", labels)
    names, channels = ("background", "rim", "core"), {"0": "FLAIR", "1": "T1w"}
    first = {"modality": channels, "labels": dict(enumerate(names))}
    second = {"channel_names": channels, "labels": {n: i for i, n in enumerate(names)}}
    (folder / "dataset.json").write_text(json.dumps(second if nnunet else first))
    return folder


def turned(voxels, affine, axes):
    """The same scan, stored with its axes running to `axes`, such as "PIL"."""
    image = nibabel.Nifti1Image(voxels, affine)
    image = image.as_reoriented(ornt_transform(io_orientation(affine), axcodes2ornt(axes)))
    return np.asarray(image.dataobj), image.affine


class ByLevel(Backend):
    """Stands for a network: a voxel's class is the band that its first modality's level is in."""

    name = "bands"

    def __init__(self, spec, edges):
        self.spec, self.edges, self.calls = spec, edges, 0

    def logits(self, pixels):
        assert pixels.shape == self.spec.shape and pixels.dtype == np.uint8
        self.calls += 1
        past = [pixels[..., 0] - np.float32(edge + 0.5) for edge in self.edges]
        return np.cumsum([np.zeros_like(past[0]), *past], 0)


def banded(size=(16, 24, 16), modalities=("image",), edges=(170, 210), **settings):
    settings = {"classes": ("background", "rim", "core")} | settings
    spec = VolumeSpec(size=size, modalities=modalities, **settings)
    return VolumePredictor(spec, ByLevel(spec, edges))
