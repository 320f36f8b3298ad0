"""Small drawn inputs, under the names that the docs use."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import torch

from kanedge.fleet.outbox import Kind, Outbox
from kanedge.io.queue import Item
from tests import scanner
from tests.io.test_bags import Bag
from tests.models.test_published_ukan import Published
from tests.samples import leaf_photo, save, write_scans, write_set, write_video
from tests.signals import drawn_recording, write_beats, write_edf, write_recording, write_signals
from tests.volumes import write_volumes

STORED = Path(__file__).parents[1] / "stored"
_MODELS = {
    "0.2.0/tiled": ["small", "orchard", "ukan"],
    "0.3.0/volumes": ["hippocampus"],
    "0.3.0/signals": ["ecg"],
}
_COPIES = {
    "orchard": ["coffee", "potato", "kanedge-labels"],
    "scans": ["thyroid", "busi", "pitting"],
    "orchard/train/images": ["photos", "healthy"],
    "orchard/val/images": ["diseased"],
}


def restore_models(folder):
    """A model of one epoch would fail the gate, so later examples get a trained one instead."""
    for sample, names in _MODELS.items():
        for name in names:
            shutil.copy(STORED / sample / "model.safetensors", folder / f"{name}.safetensors")


def write_inputs(folder, state):
    write_set(folder / "orchard", 12, 4)
    write_volumes(folder / "hippocampus", 12, 3)
    shutil.copy(STORED / "0.3.0/volumes/input.nii.gz", folder / "case.nii.gz")
    write_signals(folder / "ecg5000")
    write_beats(folder / "beats.csv")
    write_recording(folder / "recording.wav")
    for name in ("baseline", "night"):
        trace = drawn_recording(90)[0]
        write_edf(folder / f"{name}.edf", {"I": trace / 2, "II": trace}, 250)
    write_scans(folder / "scans", 12)
    for name, copies in _COPIES.items():
        for copy in copies:
            shutil.copytree(folder / name, folder / copy)
    restore_models(folder)

    rgb, scan = leaf_photo()[0], scanner.drawn_scan(size=(560, 480))[0]
    save(folder / "photo.jpg", rgb)
    np.save(folder / "rgb.npy", rgb)
    write_video(folder / "row3.avi", [rgb] * 3).rename(folder / "row3.mp4")
    shutil.copy(folder / "row3.mp4", folder / "scanner.mp4")
    with Bag(folder) as bag:
        bag.image(0)
    save(folder / "scan.png", scan)
    scanner.written(scanner.image(scan[..., 0]), folder / "scan.dcm")

    published = Published(outputs=2)
    published(cv2.resize(rgb, (64, 64)) / 255)
    torch.save(published.state, folder / "model.pth")

    shutil.copy(STORED / "0.1.0/fleet/survey.db", folder)
    with closing(Outbox(state / "kanedge/outbox")) as outbox:
        outbox.put("office:1883/kanedge", [Item("rover1", "1" * 32, Kind.severity, b"{}")])
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=studio"
    files = "-keyout studio.key -out studio.pem"
    subprocess.run(f"{request} {files}".split(), cwd=folder, check=True, capture_output=True)
