"""`leaf` against other small segmentation networks, from a camera's frame, on one thread.

A peer is timed to its mask, on its fastest route. `leaf` is timed to its whole result. Prints JSON.
The peers are no dependencies of kanedge, and Ultralytics is AGPL. Install them apart:

    pip install --no-deps --target peers torchvision timm segmentation-models-pytorch ultralytics
    PYTHONPATH=peers python benchmarks/peers.py
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import cv2
import torch
import typer
from harness import write_set
from harness.jobs import CAMERA_SIZES, camera_frames
from harness.peer_accuracy import lesion_iou, write_plot
from harness.peer_networks import AS_EXPORTED, PEERS, two_convolutions
from harness.peer_routes import fastest_route, to_mask, write_routes
from harness.timing import in_turn, on_next

import kanedge
from kanedge.arrays import Rgb
from kanedge.tasks.images.predictor import ImagePredictor

OURS = "leaf"


def whole_result(model: ImagePredictor, rgb: Rgb) -> tuple:
    result = model.predict(rgb)
    return result.severity_pct, result.grade, result.lesion_count, result.leaves, result.quality


def latencies(
    calls: dict[str, Callable[[Rgb], object]], photos: Path | None, rounds: int
) -> dict[str, float]:
    figures = {}
    for label, size in CAMERA_SIZES.items():
        frames = cycle(camera_frames(size, photos))
        turns = {name: partial(on_next, call, frames) for name, call in calls.items()}
        times = in_turn(turns, rounds, 12, time.process_time)
        figures |= {f"{name}, {label}, ms": ms for name, ms in times.items()}
        figures |= {
            f"{name} over {OURS}, {label}": ms / times[OURS]
            for name, ms in times.items()
            if name != OURS
        }
    return figures


def main(
    model: Annotated[str, typer.Option(help="A bundle to time in place of leaf.")] = OURS,
    photos: Annotated[Path | None, typer.Option(help="JPEGs. By default, synthetic.")] = None,
    data: Annotated[
        list[Path] | None, typer.Option(help="Train upkan and the two fastest peers on these.")
    ] = None,
    minutes: Annotated[float, typer.Option(help="Of CPU time, to train each.")] = 2,
    plot: Annotated[Path | None, typer.Option(help="Accuracy against latency, as PNG.")] = None,
    keep: Annotated[Path | None, typer.Option(help="Keep exports and scores for a rerun.")] = None,
    quick: Annotated[bool, typer.Option(help="Check this script, with a stand-in peer.")] = False,
) -> None:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    ours = kanedge.load(model, threads=1, brief=quick)
    peers, spec = {"stand-in": two_convolutions} if quick else PEERS, ours.spec
    calls, figures = {OURS: partial(whole_result, ours)}, {}
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        (folder := keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        if quick:
            data, minutes, plot = [write_set(folder / "set", 4, 2)], 0.002, folder / "plot.png"
        for name, build in (peers if quick else peers | AS_EXPORTED).items():
            routes = write_routes(build, spec, camera_frames(spec.size, photos), folder / name)
            network, times = fastest_route(routes, spec)
            figures |= {f"{name} alone on {route}, ms": ms for route, ms in times.items()}
            calls[name] = partial(to_mask, network, spec)
        figures |= latencies(calls, photos, 1 if quick else 10)
        if data:
            at_720p = {name: figures[f"{name}, 720p, ms"] for name in calls}
            builds = {"upkan": None} | {n: peers[n] for n in sorted(peers, key=at_720p.get)[:2]}
            scores = {
                name: lesion_iou(build, spec, data, minutes, folder / f"{name}.json")
                for name, build in builds.items()
            }
            figures |= {f"{name}, lesion IoU": iou for name, iou in scores.items() if not quick}
            if plot:
                write_plot(scores, at_720p | {"upkan": at_720p[OURS]}, minutes, plot)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
