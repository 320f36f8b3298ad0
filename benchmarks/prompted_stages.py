"""Dice and time after each of E-BayesSAM's stages, beside the ellipse in the box. Prints JSON."""

import hashlib
import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import cv2
import torch
import typer
from frame_path import in_turn
from harness import write_scans

import kanedge
from kanedge.arrays import subsample
from kanedge.compiler.validation.gate import Limits
from kanedge.models.forward import TorchBackend
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.prompted.evaluation import evaluate_prompted
from kanedge.tasks.prompted.predictor import PromptedPredictor
from kanedge.training.adaptation.bases import load_base
from kanedge.training.adaptation.job import adapt
from kanedge.training.adaptation.scans import boxed_scans


def remember(encoder: torch.nn.Module) -> dict[bytes, Any]:
    """A published SAM's encoder takes seconds, and is the same for every box and stage."""
    forward, seen = encoder.forward, {}

    def once(x: torch.Tensor) -> Any:
        key = hashlib.sha256(x.numpy().tobytes()).digest()
        if key not in seen:
            seen[key] = forward(x)
        return seen[key]

    encoder.forward = once
    return seen


def stages(
    model: str, data: Path, bundle: str | None, sample: int, minutes: float
) -> dict[str, float]:
    dataset, figures = open_dataset(data), {}
    scans = boxed_scans(dataset, 3 * sample)
    base = load_base(model, scans)
    seen = remember(base.network.sam.vision_encoder) if hasattr(base.network, "sam") else {}
    adapted = adapt(base, scans, 4, minutes, Limits())
    routes = {
        n: PromptedPredictor(m.spec, TorchBackend(m.network, m.spec))
        for n, m in adapted.stages.items()
    }
    routes |= {"INT8": kanedge.load(bundle, threads=1)} if bundle else {}
    for name, route in routes.items():
        score = evaluate_prompted(route, dataset, subsample(dataset.val, sample), margin=7)
        figures["ellipse, even Dice"] = score.even.ellipse_dice
        figures["ellipse, loose Dice"] = score.loose.ellipse_dice
        figures[f"{name}, even Dice"], figures[f"{name}, loose Dice"] = (
            score.even.dice,
            score.loose.dice,
        )
        if name != "base":
            figures[f"{name}, uncertainty AUROC"] = score.loose.uncertainty_auroc
        figures[f"{name}, entropy AUROC"] = score.loose.entropy_auroc

    def timed(name: str) -> object:
        seen.clear()
        result = routes[name].predict(scans[0].rgb, scans[0].box)
        return result.mask if name == "base" else result.uncertainty

    calls = {f"{name}, ms": lambda name=name: timed(name) for name in routes}
    return (
        figures
        | in_turn(calls, 1 if seen else sample)
        | {"channels": len(adapted.report.kept_channels)}
    )


def main(
    model: Annotated[str, typer.Argument()] = "ultrasound",
    data: Annotated[Path | None, typer.Argument()] = None,
    bundle: str | None = None,
    sample: int = 100,
    minutes: float = 5,
    quick: bool = False,
) -> None:
    """MODEL is the base. It adapts to DATA's train/ and is scored on SAMPLE images of its val/."""
    if bool(data) == quick:
        raise typer.BadParameter("give MODEL and DATA, or --quick")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    with TemporaryDirectory() as scratch:
        data = data or write_scans(Path(scratch), 12, (200, 160))
        figures = stages(model, data, bundle, 4 if quick else sample, minutes)
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
