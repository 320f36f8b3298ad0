"""The four autoencoders as INT8 on their five tasks, beside the simple methods. Prints JSON.

With --quick, the data is synthetic, and one is trained for a moment and not quantized.
"""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import typer
from frame_path import in_turn

import kanedge
from kanedge.data.synthetic.beats import draw_beat
from kanedge.metrics.ranking import auroc
from kanedge.models.checkpoint import save_checkpoint
from kanedge.tasks.signals.dataset import open_signals, stacked
from kanedge.tasks.signals.evaluation import evaluate_signals
from kanedge.training.job import train, training_task_for
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig


def draw_set(folder: Path) -> Path:
    rng, labels = np.random.default_rng(0), 1 + (np.arange(80) % 4 == 0)
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True)
        rows = [[label, *draw_beat(64, rng, label == 2)] for label in labels]
        np.savetxt(folder / split / "beats.txt", rows)
    return folder


def best_pca(data: Path) -> dict[str, float]:
    """Its number of components is chosen on val, which favours it."""
    found = open_signals(data)
    normal, val = stacked([e for e in found.train if not e.abnormal]), found.part("val")
    abnormal, centred = np.array([e.abnormal for e in val]), stacked(val) - normal.mean(0)
    axes = np.linalg.svd(normal - normal.mean(0), full_matrices=False)[2]
    errors = [((centred - centred @ axes[:k].T @ axes[:k]) ** 2).mean(1) for k in range(1, 33)]
    return {
        "best PCA, AUROC": max(auroc(error, abnormal) for error in errors),
        "PCA with 6 components, reconstruct, normal": errors[5][~abnormal].mean(),
    }


def measure(name: str, data: Path, epochs: int, seed: int, scratch: Path, int8: bool) -> dict:
    config, path = ModelConfig(name), scratch / f"{name}-{seed}.safetensors"
    training_task, start = training_task_for(config, [data], seed), time.process_time()
    save_checkpoint(
        train(training_task, Schedule(None, epochs, config.entry.optimizer_config, seed), path),
        path,
    )
    seconds = time.process_time() - start
    bundle = kanedge.export(path, path.with_suffix(""), int8=int8, data=data)
    model = kanedge.load(bundle, threads=1, backend="onnxruntime")
    val = open_signals(data, model.spec).part("val")
    result = evaluate_signals(model, val)
    learned = (p for p in training_task.model.network.parameters() if p.requires_grad)
    own = {
        "parameters": sum(p.numel() for p in learned),
        "training, s": seconds,
        "predict, us": 1000 * in_turn({"": lambda: model.predict(val[0].z)}, 2000)[""],
        "AUROC": result.flagging.auroc,
        "generated to real": result.generating.to_real,
        "real to generated": result.generating.from_real,
    }
    simple = {"real to real": result.generating.between_real}
    for kind, errors in result.restoration.items():
        own |= {f"{t}, {kind}": getattr(errors, t) for t in ("reconstruct", "denoise", "fill")}
        simple[f"best low-pass, {kind}"] = errors.low_pass
        simple[f"linear interpolation, {kind}"] = errors.interpolation
    assert result.flagging.auroc > 0.9, own
    return {f"{name}, {key}": value for key, value in own.items()} | simple


def main(
    data: Path | None = None,
    models: str = "ae,kae,cae,kcae",
    epochs: int = 150,
    seeds: int = 3,
    quick: bool = False,
) -> None:
    """Each figure is the median over the seeds."""
    torch.set_num_threads(1)
    if quick:
        models, epochs, seeds = "ae", 40, 1
    elif data is None:
        raise typer.BadParameter("give --data")
    with TemporaryDirectory() as scratch:
        data = data or draw_set(Path(scratch, "synthetic"))
        figures = best_pca(data)
        for name in models.split(","):
            runs = [measure(name, data, epochs, s, Path(scratch), not quick) for s in range(seeds)]
            figures |= {key: np.median([run[key] for run in runs]) for key in runs[0]}
            figures[f"{name}, lowest AUROC"] = min(run[f"{name}, AUROC"] for run in runs)
    print(json.dumps({key: round(float(value), 5) for key, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
