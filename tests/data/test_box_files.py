from pathlib import Path

import numpy as np
import pytest

from kanedge import InputError
from kanedge.tasks.images.dataset import open_boxed, open_dataset
from kanedge.training.adaptation.scans import boxed_scans
from tests.labels import labelme, shape, texture, write
from tests.samples import save

HERE, BOXES = Path("set"), [(8, 6, 20, 15), (16, 12, 48, 42)]


def yolo():
    rows = [(0, (a + c) / 160, (b + d) / 120, (c - a) / 80, (d - b) / 60) for a, b, c, d in BOXES]
    write(HERE / "labels/a.txt", "\n".join(" ".join(map(str, row)) for row in rows))


def coco():
    boxes = [
        {"image_id": 1, "category_id": 1, "bbox": [a, b, c - a, d - b]} for a, b, c, d in BOXES
    ]
    lists = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 1, "name": "cyst"}]}
    write(HERE / "boxes.json", lists | {"annotations": boxes})


def voc():
    objects = "".join(
        f"<object><name>cyst</name><bndbox><xmin>{a + 1}</xmin><ymin>{b + 1}</ymin>"
        f"<xmax>{c}</xmax><ymax>{d}</ymax></bndbox></object>"
        for a, b, c, d in BOXES
    )
    text = f'<?xml version="1.0" encoding="utf-8"?><annotation>{objects}</annotation>'
    write(HERE / "Annotations/a.xml", text)


def rectangles():
    labelme(HERE / "a.json", [shape("cyst", [[a, b], [c - 1, d - 1]]) for a, b, c, d in BOXES])


@pytest.fixture(autouse=True)
def _photo():
    save(HERE / "images/a.jpg", texture(0))


@pytest.mark.parametrize("label", [yolo, coco, voc, rectangles])
def test_the_largest_drawn_box_is_used_as_it_is(label):
    label()
    dataset, filled = open_boxed(HERE), np.zeros((60, 80), np.uint8)
    for x0, y0, x1, y1 in BOXES:
        filled[y0:y1, x0:x1] = 1
    assert np.array_equal(dataset.read_mask(dataset.examples[0]), filled)
    assert [scan.box for scan in boxed_scans(dataset, 9)] == [BOXES[1]]


def test_a_box_around_an_outline_is_loosened():
    labelme(HERE / "a.json", [shape("cyst", [[10, 10], [30, 10], [10, 30]], "polygon")])
    assert [scan.box for scan in boxed_scans(open_boxed(HERE), 9)] == [(9, 9, 32, 32)]


@pytest.mark.parametrize("label", [yolo, coco, voc])
def test_training_never_takes_boxes_for_masks(label):
    label()
    with pytest.raises(InputError, match=r"not a mask|no mask for"):
        open_dataset(HERE)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", "<annotation><object>", "not valid XML"),
        ("a.xml", "<annotation><object/></annotation>", "lacks one of xmin"),
        ("a.txt", "0 .5 .5 0 .2", "no area"),
    ],
)
def test_a_broken_box_is_named(name, text, cause):
    write(HERE / "labels" / name, text)
    with pytest.raises(InputError, match=cause):
        open_boxed(HERE)
