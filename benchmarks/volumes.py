"""A synthetic four-channel case of BraTS's size: time and peak memory on one core. Prints JSON."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import nibabel
import numpy as np
import typer
from frame_path import in_turn
from harness.processes import run

import kanedge
from kanedge.data.synthetic.volumes import draw_head

SHAPE, ENDINGS = (182, 218, 182), ("t1n", "t1c", "t2w", "t2f", "seg")


def write_case(folder: Path, shape: tuple[int, ...], seed: int) -> Path:
    voxels, labels = draw_head(shape, 4, 5, np.random.default_rng(seed))
    folder.mkdir(parents=True)
    for ending, array in zip(ENDINGS, [*np.moveaxis(voxels, 3, 0), labels], strict=True):
        image = nibabel.Nifti1Image(array, np.eye(4))
        image.header.set_xyzt_units("mm")
        nibabel.save(image, folder / f"{folder.name}-{ending}.nii.gz")
    return folder


def trained(folder: Path, quick: bool) -> dict[str, Path]:
    """The default network, with the window that large scans get. Quick, it has random weights."""
    out = folder / "model.safetensors"
    if quick:
        from kanedge.io.volumes.modalities import SEQUENCES
        from kanedge.models.checkpoint import save_checkpoint
        from kanedge.tasks.volumes.spec import VolumeSpec
        from kanedge.training.task import ModelConfig

        spec = VolumeSpec(classes=tuple("abcde"), size=(32, 32, 32), modalities=SEQUENCES)
        save_checkpoint(ModelConfig("ukan-se-3d").built(spec, 0), out)
        return {"checkpoint": out}
    for seed in range(8):
        write_case(folder / "set" / f"case{seed}", (72, 80, 72), seed)
    optimizer_config = "--epochs", 25, "--learning-rate", 0.012
    run("train", folder / "set", "--model", "ukan-se-3d", "--out", out, *optimizer_config)
    run("export", out, "--int8", "--data", folder / "set", "--out", folder / "int8")
    return {"checkpoint": out, "INT8": folder / "int8"}


def beside_the_network(path: Path, rounds: int) -> dict[str, float]:
    model = kanedge.load(path, threads=1)
    voxels = draw_head(model.spec.size, 4, 5, np.random.default_rng(0))[0]
    window = np.full(model.spec.shape, 128, np.uint8)
    calls = {
        "one window, predict, ms": lambda: model.predict(voxels, np.eye(4)).mask,
        "one window, network alone, ms": lambda: model.backend.logits(window),
    }
    return in_turn(calls, rounds)


def main(quick: bool = False) -> None:
    cv2.setNumThreads(1)
    shape, figures = (48, 56, 48) if quick else SHAPE, {}
    with TemporaryDirectory() as name:
        case = write_case((folder := Path(name)) / "case", shape, 99)
        for kind, model in trained(folder, quick).items():
            cost = run("run", model, case, "--out", folder / "out", "--json", "--threads", 1)
            assert nibabel.load(json.loads(cost.out)["mask"]).shape == shape
            assert cost.peak_mb < 4000
            label = "4x{}x{}x{}, {}".format(*shape, kind)
            figures |= {f"{label}, s": cost.seconds, f"{label}, peak MB": cost.peak_mb}
        figures |= beside_the_network(model, 1 if quick else 50)
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
