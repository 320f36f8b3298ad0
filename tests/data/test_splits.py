from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from kanedge.data.duplicates import duplicate_groups
from kanedge.data.splits import hold_out
from kanedge.tasks.images.dataset import open_dataset
from tests.labels import labelme, shape, texture, write
from tests.samples import real_data

HERE, SPOT = Path("set"), shape("rust", [[10, 10], [19, 14]])


def sides(key):
    dataset = open_dataset(HERE)
    return [{key(e.image) for e in side} for side in (dataset.train, dataset.val)]


@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("{word}_{frame:03}", 7),
        ("{word}/IMG_{frame}", 7),
        ("day{frame}/Plant-{number}", 7),
        ("{frame} patient{number}", 2),
        ("p{number}_{frame}", 3),
        ("{word}/clip{frame}", 7),
        ("{word}_video{frame}", 7),
        ("frame{frame}_video{number}", 7),
        ("{number}_jpg.rf.{frame}a", 2),
    ],
)
def test_a_groups_frames_stay_on_one_side(name, groups):
    owner = {}
    for seed in range(4 * groups):
        number, frame = divmod(seed, 4)
        path = HERE / (
            name.format(word="abcdefg"[number] * 4, number=number, frame=frame) + ".json"
        )
        owner[labelme(path, [SPOT], texture(seed)).with_suffix(".jpg")] = number
    train, val = sides(owner.get)
    assert len(val) == 1 and len(train) == groups - 1


def test_a_few_numbered_subjects_leave_the_other_rules_in_force():
    for name in ("plant1", "tree2", "one", "two", "three"):
        for copy in "ab":
            labelme(HERE / f"{name}_jpg.rf.{copy}.json", [SPOT], texture(0))
    groups = {(e.image.name.split("_")[0], e.group) for e in open_dataset(HERE).examples}
    assert len(groups) == len({group for _, group in groups} - {None}) == 5


def test_a_stray_case_number_does_not_part_an_image_from_its_patient():
    for patient in ("amy", "bob", "cy", "dee", "eve"):
        for name in ("a", "b", f"case{len(patient)}" if patient in ("bob", "cy") else "c"):
            labelme(HERE / patient / f"{name}.json", [SPOT], texture(0))
    groups = {(e.image.parent, e.group) for e in open_dataset(HERE).examples}
    assert len(groups) == len({group for _, group in groups} - {None}) == 5


def test_groups_csv_says_what_names_do_not():
    for seed in range(20):
        labelme(HERE / f"{seed}.json", [SPOT], texture(seed))
    write(HERE / "groups.csv", "image;plot\n" + "".join(f"{i}.jpg;p{i % 5}\n" for i in range(20)))
    assert [len(side) for side in sides(lambda path: int(path.stem) % 5)] == [4, 1]


def test_folders_of_diseases_are_not_groups():
    for seed in range(30):
        name = ["rust", "scab", "blight", "mildew", "canker", "rot"][seed % 6]
        labelme(HERE / name / f"{seed}.json", [SPOT | {"label": name}], texture(seed))
    assert len(sides(lambda path: path.parent)[0]) == 6


def test_no_patient_of_a_real_set_is_split():
    train, val = hold_out(open_dataset(real_data("bus-uclm")).train)
    patients = [{e.image.name[:4] for e in side} for side in (train, val)]
    assert not patients[0] & patients[1] and 25 <= len(val) <= 35


def test_flipped_and_turned_copies_stay_with_their_original():
    for seed in range(14):
        rgb = texture(seed, (64, 64))
        for copy, pixels in enumerate((rgb, rgb[:, ::-1], np.rot90(rgb))):
            labelme(HERE / f"{100 * copy + seed}.json", [SPOT], pixels.copy())
    assert [len(side) for side in sides(lambda path: int(path.stem) % 100)] == [12, 2]


def test_a_fixed_cameras_frames_are_told_apart_by_their_labels():
    rng = np.random.default_rng(0)
    for index in range(20):
        x, y = 8 + 15 * (index % 5), 8 + 14 * (index // 5)
        rgb = cv2.add(texture(0), rng.integers(0, 20, (60, 80, 3), np.uint8))
        rgb[y : y + 2, x : x + 2] = 0
        labelme(HERE / f"{index}.json", [shape("pit", [[x, y], [x + 1, y + 1]])], rgb)
    dataset = open_dataset(HERE)
    assert len(hold_out(dataset.examples)[1]) < len(dataset.val) == 3


@pytest.mark.parametrize("count", [300, 3000])
def test_duplicate_groups_are_those_of_comparing_every_pair(count):
    rng = np.random.default_rng(count)
    prints = (rng.standard_normal((count, 576)) + rng.standard_normal(576)).astype(np.float32)
    for row in rng.choice(count, count // 3):
        prints[row] = prints[rng.integers(count)] + rng.normal(0, 0.3, 576)
    prints /= np.linalg.norm(prints, axis=1, keepdims=True)
    number, expected = connected_components(prints @ prints.T > 0.97)
    assert number < 0.8 * count
    assert np.array_equal(np.unique(duplicate_groups(prints), return_inverse=True)[1], expected)
