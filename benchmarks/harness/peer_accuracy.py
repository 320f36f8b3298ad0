"""Networks trained from scratch alike: the same data, loss, optimizer and CPU time."""

import json
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from torch import nn

from kanedge.figures import write_figure
from kanedge.models.checkpoint import Checkpoint
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.evaluation import evaluate
from kanedge.tasks.images.mark_limits import predictor_of
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tasks.images.training import training_task
from kanedge.training import loop
from kanedge.training.recipes.leaf import DESIGN


def _trained(
    build: Callable[[int], nn.Module] | None, like: ImageSpec, data: list[Path], minutes: float
) -> Checkpoint:
    settings = {"size": like.size, "resize": like.resize}
    task = training_task(replace(DESIGN, settings=settings), data, seed=0)
    network, spec = task.model.network, task.model.spec
    if build:  # Its logits are scored at the size of upkan's.
        enlarge = nn.Upsample((spec.size[1] // 2, spec.size[0] // 2), mode="bilinear")
        network = nn.Sequential(build(len(spec.planes)), enlarge)
    trainer = loop.Trainer(
        network, spec, task.sources, loop.Schedule(minutes), dict, task.objective
    )
    # The budget is of CPU time, so that other work on the machine favours none of them.
    clock = SimpleNamespace(monotonic=time.process_time)
    with TemporaryDirectory() as folder, patch.object(loop, "time", clock):
        trainer.fit(Path(folder, "state"), "peers")
    return Checkpoint(network, spec)


def lesion_iou(
    build: Callable[[int], nn.Module] | None,
    like: ImageSpec,
    data: list[Path],
    minutes: float,
    memo: Path,
) -> float:
    """In FP32, as the mean over the sets' val splits. With no `build`, the network is `leaf`'s."""
    run = repr((data, minutes))
    if not memo.exists() or json.loads(memo.read_text())["run"] != run:
        model = predictor_of(_trained(build, like, data, minutes))
        scores = {
            dataset.name: evaluate(model, dataset, dataset.val).classes["lesion"].iou
            for dataset in map(open_dataset, data)
        }
        memo.write_text(json.dumps({"run": run, "scores": scores}))
    return float(np.mean(list(json.loads(memo.read_text())["scores"].values())))


def write_plot(scores: dict[str, float], ms: dict[str, float], minutes: float, path: Path) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, iou in scores.items():
        ours = name == "upkan"
        axes.scatter(ms[name], iou, 90, "#1a7f5a" if ours else "#7d848d")
        label = f"{name}, to its {'whole result' if ours else 'mask'}\n{ms[name]:.1f} ms, {iou:.1f}"
        axes.annotate(label, (ms[name], iou), (9, 0), textcoords="offset points", va="center")
    axes.set_xlim(0, 1.6 * max(ms[name] for name in scores))
    axes.margins(y=0.3)
    axes.set_xlabel("median ms from a 1280x720 frame, on one thread")
    axes.set_ylabel("lesion IoU")
    axes.set_title(f"Each trained from scratch for {minutes:g} CPU-minutes")
    axes.spines[["top", "right"]].set_visible(False)
    write_figure(figure, path)
