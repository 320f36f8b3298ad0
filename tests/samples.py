"""Inputs that the tests make for themselves."""

import os
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from kanedge.data.synthetic.leaves import draw_leaves
from kanedge.data.synthetic.scans import draw_scan

CLASSES = ("background", "leaf", "lesion")


def need(available, what):
    """Outside CI a missing part skips its tests. In CI it fails them."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return available


def real_data(name):
    root = need(os.environ.get("KANEDGE_DATA"), "KANEDGE_DATA, the folder of real data sets")
    return Path(root) / name


@cache
def leaf_photo(size=(384, 320), severities=(10.0,), seed=0):
    rgb, mask = draw_leaves(size, list(severities), np.random.default_rng(seed))
    rgb.flags.writeable = mask.flags.writeable = False
    return rgb, mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def write_set(
    folder,
    train=24,
    val=8,
    side=64,
    classes=CLASSES,
    relabel=(0, 1, 2),
    seed=0,
    *,
    enlarge=1,
    suffix=".png",
):
    """Leaves are drawn at twice `side`. Enlarging them afterwards is much quicker than drawing."""
    rng, size = np.random.default_rng(seed), (2 * side * enlarge,) * 2
    for split, count in (("train", train), ("val", val)):
        for index in range(count):
            rgb, mask = draw_leaves((2 * side, 2 * side), [rng.uniform(10, 35)], rng)
            mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
            save(folder / split / "images" / f"{index}{suffix}", cv2.resize(rgb, size))
            save(folder / split / "masks" / f"{index}.png", np.array(relabel, np.uint8)[mask])
    (folder / "classes.txt").write_text("\n".join(classes))
    return folder


def write_scans(folder, count=16, size=(128, 96), masks=True):
    rng = np.random.default_rng(1)
    for index in range(count):
        rgb, mask = draw_scan(size, rng)
        save(folder / f"{index}.png", rgb)
        if masks:
            save(folder / f"{index}_mask.png", 255 * mask)
    return folder


def write_video(path, frames, rate=10):
    height, width = frames[0].shape[:2]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), rate, (width, height))
    for rgb in frames:
        writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def settled(network, images):
    """Random weights with real BatchNorm statistics and strong splines."""
    import torch  # The rest of this file also serves installs that have none.

    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if parameter.dim() == 3:
                parameter[:, 1:] *= 5
            elif parameter.dim() == 1 and name.endswith("bias"):
                parameter.normal_(0, 0.1)
        for layer in network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.momentum = 1.0
        network.train()(images)
    return network.eval()
