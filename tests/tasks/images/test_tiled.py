from pathlib import Path

import cv2
import numpy as np

import kanedge
from kanedge.data.synthetic.texture import clouds, developed
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.model_setup import untrained
from kanedge.training.task import ModelConfig
from tests.samples import save


def pitted(size, rng):
    mask = np.zeros(size[::-1], np.uint8)
    for centre in (rng.uniform(0.05, 0.95, (6, 2)) * size).astype(int).tolist():
        cv2.circle(mask, centre, int(rng.integers(7, 11)), 1, -1)
    grey = developed(150 + 12 * clouds(size, 1.0, rng) - 110 * mask)
    return np.dstack([grey] * 3), mask


def write_pits(folder):
    rng = np.random.default_rng(0)
    for index in range(20):
        rgb, mask = pitted((640, 400), rng)
        path = save(folder / ("train" if index < 15 else "val") / f"{index}.png", rgb)
        save(path.with_stem(f"{index}_mask"), mask)
    (folder / "classes.txt").write_text("background\nlesion")
    return folder


def test_small_lesions_are_tiled_unasked_and_found_in_a_frame_of_another_size(cli):
    outcome = cli(
        "train", write_pits(Path("pits")), "--out", "m.safetensors", "--size", 64, "--epochs", 40
    )
    assert outcome.status == 0 and "tiled" in outcome.err
    rgb, truth = pitted((901, 333), np.random.default_rng(5))
    result = kanedge.load(kanedge.export("m.safetensors", int8=True), brief=True).predict(rgb)
    assert (result.mask & truth).sum() / (result.mask | truth).sum() > 0.7
    assert result.basis == "frame" and result.lesion_count == cv2.connectedComponents(truth)[0] - 1


def test_large_lesions_are_not_tiled_and_the_choice_can_be_overruled(drawn):
    leaves, pits = [open_dataset(drawn)], [open_dataset(write_pits(Path("pits")))]
    settings = {"size": (64, 64)}
    assert untrained(ModelConfig(settings=settings), leaves, 0).spec.tiling is None
    assert untrained(ModelConfig(settings=settings, tile_scale=0), pits, 0).spec.tiling is None
    assert (
        untrained(ModelConfig(settings=settings, tile_scale=0.8), leaves, 0).spec.tiling.scale
        == 0.8
    )


def test_tiles_never_show_less_than_the_squashed_frame_and_fine_tuning_gets_them_too():
    pits = [open_dataset(write_pits(Path("pits")))]
    start = untrained(ModelConfig(settings={"size": (256, 256)}, tile_scale=0), pits, 0)
    assert (
        untrained(ModelConfig(start=start), pits, 0).spec.tiling.scale
        > 1.4 * 256 / (640 * 400) ** 0.5
    )
