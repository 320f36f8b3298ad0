import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from kanedge.tasks.images.audit import audit
from kanedge.tasks.images.dataset import open_dataset
from kanedge.tasks.images.lesion_sizes import lesion_sizes
from tests.labels import labelme, shape, texture, write
from tests.samples import real_data, save, write_set

HERE, SPOT = Path("set"), shape("rust", [[10, 10], [29, 24]])


def found(report, level):
    return sorted(
        (f["kind"], Path(f["files"][0]).name)
        for f in report["findings"]
        if f["level"] == level and f["files"]
    )


def test_a_sound_set_passes_on_the_plain_install_and_gets_its_contact_sheet():
    for seed in range(20):
        labelme(HERE / f"{seed}.json", [SPOT | {"label": "<script>x"}], texture(seed))
    hide = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'matplotlib', 'scipy', 'sympy']))"
    )
    command = [
        sys.executable,
        "-c",
        f"{hide}; from kanedge.cli import main; main()",
        "check",
        "set",
    ]
    done = subprocess.run([*command, "--json", "--out", "c.html"], capture_output=True, text=True)
    report, page = json.loads(done.stdout), Path("c.html").read_text()
    assert done.returncode == 0 and {f["level"] for f in report["findings"]} == {"note"}
    assert report["classes"]["<script>x"] == {
        "share_pct": pytest.approx(100 * 300 / 4800),
        "images": {"train": 17, "val": 3},
    }
    assert (
        page.count('src="data:image/jpeg') == 20 and "<script" not in page and "http:" not in page
    )


def test_the_split_that_it_reports_is_the_one_that_training_makes():
    for seed in range(30):
        labelme(HERE / ("test" if seed < 5 else "") / f"{seed}.json", [SPOT], texture(seed))
    report = audit(HERE)
    rows = zip(report.dataset.examples, report.stats.splits, strict=True)
    assert [example for example, split in rows if split == "val"] == open_dataset(HERE).val


def test_every_fault_is_named_in_one_run(cli):
    write_set(HERE, train=8, val=4, side=48)
    train, val = HERE / "train", HERE / "val"
    (train / "masks/0.png").unlink()
    (train / "images/1.png").unlink()
    save(train / "masks/2.png", texture(0)[..., 0] // 128)
    write(train / "images/3.png", "not a picture")
    darker = cv2.convertScaleAbs(cv2.imread(str(train / "images/4.png")), alpha=0.8)
    cv2.imwrite(str(val / "images/0.png"), darker)
    write(HERE / "groups.csv", "train/images/5.png,Ann\nval/images/1.png,Ann\n")
    outcome = cli("check", HERE, "--json", "--out", "page")
    assert outcome.status == 1 and found(outcome.lines[0], "error") == [
        ("broken", "3.png"),
        ("duplicate", "4.png"),
        ("group", "5.png"),
        ("size", "2.png"),
        ("unpaired", "0.png"),
        ("unpaired", "1.png"),
    ]
    assert "Near-duplicates in two splits" in Path("page/index.html").read_text()
    assert "error: no mask for set/train/images/0.png" in cli("check", HERE).out


@pytest.mark.parametrize(
    ("names", "levels"),
    [
        (["plant_1", "plant_2"], {"warning"}),
        (["plant_1_a", "plant_1_b", "plant_2_a"], {"error"}),
        (["clip1_a", "clip1_b", "clip2_a"], {"error"}),
        (["{owner}/clip1_a", "{owner}/clip1_b", "{owner}/clip2_a"], {"warning"}),
    ],
)
def test_numbers_that_may_start_again_in_each_split_are_only_a_guess(names, levels):
    for start, (split, owner) in enumerate((("train", "amy"), ("val", "bob"))):
        for seed, name in enumerate(names, 10 * start):
            labelme(HERE / split / f"{name.format(owner=owner)}.json", [SPOT], texture(seed))
    assert {f.level for f in audit(HERE).findings if f.kind == "group"} == levels


def test_misspelt_hidden_and_unscored_classes_are_warned_of(cli):
    leaf = shape("leaf", [[0, 0], [50, 50]])
    for seed in range(12):
        labelme(HERE / f"train/{seed}.json", [leaf, SPOT], texture(seed))
    labelme(HERE / "train/typo.json", [leaf, SPOT | {"label": "rsut"}], texture(20))
    labelme(HERE / "val/under.json", [SPOT, leaf], texture(21))
    outcome = cli("check", HERE)
    assert outcome.status == 0 and "rsut is in only 1 of the training images" in outcome.out
    assert "under.json: rust is covered" in outcome.out and "rust is in no val image" in outcome.out


def test_small_lesions_are_judged_at_the_input_size(cli):
    for seed in range(3):
        labelme(
            HERE / f"{seed}.json", [shape("pit", [[50, 50], [59, 59]])], texture(seed, (1024, 512))
        )
    sizes = lesion_sizes(open_dataset(HERE), (256, 256))
    assert sizes.frame == (1024, 512) and sizes.too_small
    assert (sizes.source_px[2], sizes.input_px[2]) == pytest.approx((11.28, 3.99), abs=0.01)
    assert "too small for an input of 256x256" in cli("check", HERE).out
    assert "too small" not in cli("check", HERE, "--size", "1024x512", "--lesion", "Pit").out


def test_real_pits_need_tiles_and_their_fixed_camera_is_no_leak():
    report = audit(real_data("pitting"), lesion=("Pitting",))
    assert report.passed and report.lesions.too_small and report.stats.duplicates.fixed_view


def test_a_page_replaces_only_its_own_kind(cli, drawn):
    mine = write(Path("mine.html"), "<p>notes")
    assert cli("check", drawn, "--out", mine).status == 2 and mine.read_text() == "<p>notes"
    assert [cli("check", drawn / "val", "--out", "c.html").status for _ in range(2)] == [0, 0]
    assert "is not from `kanedge eval`" in cli("eval", "leaf", drawn, "--out", "c.html").err


def test_masks_that_may_be_black_on_white_are_refused_until_the_list_says(cli):
    mask = np.full((60, 80), 255, np.uint8)
    mask[20:26] = 0
    save(HERE / "a.jpg", texture(0))
    save(HERE / "a_mask.png", mask)
    assert "background = 255 if it is" in cli("check", HERE).err
    for background, share in ((255, 10), (0, 90)):
        write(HERE / "classes.txt", f"background = {background}\ntarget = {255 - background}")
        assert audit(HERE).balance["target"].share_pct == pytest.approx(share)


def test_a_close_up_that_fills_most_of_its_frame_is_only_warned_of():
    mask = cv2.ellipse(np.zeros((60, 80), np.uint8), (40, 30), (42, 32), 0, 0, 360, 255, -1)
    save(HERE / "a.jpg", texture(0))
    save(HERE / "a_mask.png", mask)
    assert any("covers most of each image" in f.message for f in audit(HERE).findings)
