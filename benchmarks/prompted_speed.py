"""Image and box to mask and uncertainty on one core, beside SAM 2.1 tiny. Prints JSON."""

import json
from collections.abc import Callable

import cv2
import numpy as np
import torch
import typer
from frame_path import in_turn
from harness import python
from transformers import Sam2Config, Sam2Model

import kanedge
from kanedge.arrays import Array, Box, Rgb
from kanedge.data.synthetic.scans import draw_scan
from kanedge.tasks.prompted.boxes import box_around

PEER = "facebook/sam2.1-hiera-tiny"
MEMORY = """
import sys, kanedge, numpy as np
from kanedge.data.synthetic.scans import draw_scan
model = kanedge.load("ultrasound", threads=1)
scan = draw_scan((800, 600), np.random.default_rng(0))[0]
for _ in range(int(sys.argv[1])):
    model.predict(scan, (200, 120, 520, 360)).uncertainty
"""


def peer(quick: bool) -> Callable[[Rgb, Box], Array]:
    sam = (Sam2Model(Sam2Config()) if quick else Sam2Model.from_pretrained(PEER)).eval()

    @torch.inference_mode()
    def predict(rgb: Rgb, box: Box) -> Array:
        size = rgb.shape[1], rgb.shape[0]
        pixels = (cv2.resize(rgb, (1024, 1024)) / 255 - (0.485, 0.456, 0.406)) / (
            0.229,
            0.224,
            0.225,
        )
        found = sam(
            pixel_values=torch.tensor(pixels).float().permute(2, 0, 1)[None],
            input_boxes=torch.tensor(np.divide(box, size * 2) * 1024).float()[None, None],
            multimask_output=False,
        )
        return cv2.resize(found.pred_masks[0, 0, 0].numpy(), size) > 0

    return predict


def main(quick: bool = False) -> None:
    """--quick gives the peer random weights, so that nothing is downloaded."""
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    model, theirs = kanedge.load("ultrasound", threads=1, brief=quick), peer(quick)
    scans = [draw_scan(size, np.random.default_rng(0)) for size in ((560, 480), (1920, 1080))]

    def ours(rgb: Rgb, lesion: Array) -> Callable[[], object]:
        box = box_around(lesion, 10)
        assert np.mean(model.predict(rgb, box).mask != lesion) < 0.02

        def predict() -> object:
            result = model.predict(rgb, box)
            return result.mask, result.uncertainty, result.findings[0].area_interval_px

        return predict

    calls = {"560x480, ms": ours(*scans[0]), "1920x1080, ms": ours(*scans[1])}
    peer_call = {"SAM 2.1 tiny, ms": lambda: theirs(scans[0][0], box_around(scans[0][1], 10))}
    turns = [in_turn(calls, 40) | in_turn(peer_call, 1) for _ in range(1 if quick else 5)]
    figures = {name: float(np.median([turn[name] for turn in turns])) for name in turns[0]}
    figures["times as fast"] = figures["SAM 2.1 tiny, ms"] / figures["560x480, ms"]
    figures["peak MB"] = python(MEMORY, 5 if quick else 2000).peak_mb
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
