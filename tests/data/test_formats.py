import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO

from kanedge import InputError
from kanedge.data import mask_stats
from kanedge.data.formats.shapes import run_lengths
from kanedge.io.photos import read_photo
from kanedge.tasks.images.dataset import open_dataset, open_scored
from tests.labels import labelme, shape, texture, write
from tests.samples import real_data, save

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
RGB, SPOT = texture(0), shape("rust", [[10, 10], [19, 14]])
TRUTH = np.zeros((60, 80), np.uint8)
TRUTH[10:15, 10:20] = 1
HERE = Path("set")


def masks(folder=HERE):
    dataset = open_dataset(folder)
    return {e.source.stem: dataset.read(e)[1] for e in dataset.examples}


def encoded(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize("sample", ["semantic_segmentation", "instance_segmentation"])
def test_labelme_masks_match_labelmes_own(sample):
    root = real_data("formats/labelme") / sample
    ours, theirs = open_dataset(root / "data_annotated"), open_dataset(root / "data_dataset_voc")
    assert (ours.format, len(ours.examples), len(theirs.classes)) == ("LabelMe", 3, 21)
    renumbered = np.full(256, 255)
    renumbered[: len(ours.classes)] = [theirs.classes.index(name) for name in ours.classes]
    for drawn, voc in zip(ours.examples, theirs.examples, strict=True):
        own = np.asarray(Image.open(voc.masks[0]))
        assert np.array_equal(theirs.read(voc)[1], own)
        assert np.mean(renumbered[ours.read(drawn)[1]] == own) >= 0.995


def test_labelmes_tutorial_and_every_kind_of_shape():
    root = real_data("formats/labelme")
    own = np.asarray(Image.open(root / "tutorial/apc2016_obj3/label.png"))
    assert np.mean(masks(root / "tutorial")["apc2016_obj3"] == own) >= 0.995
    assert len(np.unique(masks(root / "primitives")["primitives"])) == 8


def test_labelme_shapes_are_drawn_in_order_with_one_class_for_one_name():
    shapes = [
        shape("Leaf", [[70, 50], [5, 5]]),
        shape("Rust", [[30, 30], [30, 40]], "circle"),
        shape("rust ", [[60, 10], [62, 11]], "mask", mask=encoded(np.eye(2, 3, dtype=np.uint8))),
        shape("_background_", [[6, 6], [7, 7]]),
        shape("__ignore__", [[0, 58], [79, 59]]),
    ]
    labelme(HERE / "a.json", shapes, RGB)
    mask = masks()["a"]
    assert open_dataset(HERE).classes == ("background", "leaf", "rust")
    assert np.sum(mask[:, :50] == 2) == pytest.approx(np.pi * 10.5**2, rel=0.03)
    assert mask[10:12, 60:63].tolist() == [[2, 1, 1], [1, 2, 1]]
    assert (mask[5, 5], mask[6, 6], mask[50, 70], mask[51, 70], mask[59, 0]) == (1, 0, 1, 0, 255)


@pytest.mark.parametrize(
    ("image", "written"),
    [
        ("set/json/a.jpg", "its old name.jpg"),
        ("set/Fotos/葉 1.JPG", "..\\Fotos\\葉 1.JPG"),
        ("set/raw/b.jpg", "C:\\Users\\Ana\\b.jpg"),
        ("elsewhere/b.jpg", "../../elsewhere/b.jpg"),
    ],
)
def test_labelme_finds_its_image(image, written):
    save(Path(image), RGB, format="JPEG")
    labelme(HERE / "json/a.json", [SPOT], imagePath=written)
    dataset = open_dataset(HERE)
    assert [e.image for e in dataset.examples] == [Path(image)] and not dataset.left_out


def test_an_embedded_image_is_read_and_nothing_is_added_to_the_set():
    label = labelme(HERE / "val/a.json", [SPOT], imageData=encoded(RGB))
    (example,) = open_scored(HERE).examples
    assert np.array_equal(read_photo(example.image).rgb, RGB) and example.source == label
    assert np.array_equal(masks()["a"], TRUTH) and list(label.parent.iterdir()) == [label]


def test_polygons_lie_on_the_upright_phone_photo():
    exif = Image.Exif()
    exif[274] = 6
    save(HERE / "a.jpg", np.rot90(np.dstack([TRUTH * 255] * 3)).copy(), exif=exif)
    labelme(HERE / "a.json", [SPOT], imageWidth=80, imageHeight=60)
    dataset = open_dataset(HERE)
    photo, mask = dataset.read(dataset.examples[0])
    assert np.array_equal(photo.rgb[..., 0] > 127, mask)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("", "the file is empty"),
        ('{"shapes": [{"label": "ru', "not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "not a LabelMe file"),
        ({"imagePath": "b.jpg"}, "'shapes' is missing"),
        ({"shapes": None}, "not a list"),
        ({"shapes": [SPOT, {"label": "rust"}]}, "shape 2: 'points' is missing"),
        ({"shapes": [SPOT | {"label": " "}]}, "shape 1: it has no class name"),
        ({"shapes": [SPOT | {"shape_type": "polygon"}]}, "polygon of 2 points"),
        ({"shapes": [SPOT | {"shape_type": "star"}]}, "star of 2 points"),
        ({"shapes": [shape("rust", [[1, None], [2, 2]])]}, "all of them numbers"),
        ({"shapes": [shape("rust", [[100, 1], [110, 9]])]}, "outside the 80x60 image"),
        ({"shapes": [shape("rust", [[1, 1], [1e12, 9]], "line")]}, "outside the 80x60 image"),
        ({"shapes": [SPOT], "imageWidth": 160, "imageHeight": 120}, "160x120, but its upright"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_labelme_file_is_named_and_never_an_empty_mask(content, fault, capfd):
    labelme(HERE / "a.json", [SPOT], RGB)
    save(HERE / "b.jpg", RGB)
    write(HERE / "b.json", content)
    dataset = open_dataset(HERE)
    said = capfd.readouterr().err
    assert [e.image.name for e in dataset.examples] == ["a.jpg"] and dataset.left_out == 1
    assert "b.json" in said and fault in said


def test_an_unlabelled_image_is_left_out_and_one_with_no_shapes_is_healthy():
    labelme(HERE / "a.json", [SPOT], RGB)
    labelme(HERE / "healthy.json", [], RGB)
    save(HERE / "todo.jpg", RGB)
    write(HERE / "camera.json", {"exposure": 4})
    assert {name: mask.sum() for name, mask in masks().items()} == {"a": 50, "healthy": 0}
    assert [fault.path.name for fault in open_dataset(HERE).faults] == ["todo.jpg"]


def coco(path, segmentations, names=("a.jpg",)):
    """Each segmentation is (category, outline), on the first image."""
    images = [{"id": i, "file_name": n, "width": 80, "height": 60} for i, n in enumerate(names)]
    annotations = [
        {"id": i, "image_id": 0, "category_id": category, "segmentation": outline}
        for i, (category, outline) in enumerate(segmentations)
    ]
    categories = [
        {"id": 0, "name": "plants", "supercategory": "none"},
        {"id": 7, "name": "Leaf", "supercategory": "plants"},
        {"id": 9, "name": "rust", "supercategory": "plants"},
    ]
    return write(path, {"images": images, "annotations": annotations, "categories": categories})


def packed(mask):
    return {
        "size": list(mask.shape),
        "counts": rle.encode(np.asfortranarray(mask))["counts"].decode(),
    }


@pytest.mark.parametrize(
    "name",
    [
        "coco-rle/sample_data/panoptic_coco_detection_format.json",
        "labelme/instance_segmentation/data_dataset_coco/annotations.json",
    ],
)
def test_coco_samples_are_read_as_pycocotools_reads_them(name):
    path = real_data("formats") / name
    dataset, theirs = open_dataset(path.parent), COCO(path)
    assert not dataset.left_out
    for example, image in zip(dataset.examples, theirs.imgs, strict=True):
        mask, regions = dataset.read(example)[1], theirs.imgToAnns[image]
        owned = np.zeros(mask.shape, bool)
        for region in regions:
            index = dataset.classes.index(theirs.cats[region["category_id"]]["name"])
            owned |= (theirs.annToMask(region) > 0) & (mask == index)
        assert np.array_equal(owned, np.any([theirs.annToMask(r) for r in regions], 0))
        assert np.array_equal(owned, mask > 0)


def test_coco_keeps_a_lesion_over_its_leaf_and_takes_splits_from_file_names():
    crowd = {"size": [60, 80], "counts": [4790, 10]}
    leaf = [[0, 0, 40, 0, 40, 30, 0, 30]]
    coco(HERE / "annotations/instances_train2017.json", [(9, packed(TRUTH)), (7, leaf), (9, crowd)])
    coco(HERE / "annotations/instances_val2017.json", [])
    for split in ("train2017", "val2017"):
        save(HERE / split / "a.jpg", RGB)
    dataset = open_dataset(HERE)
    expected = np.zeros_like(TRUTH)
    expected[:30, :40] = 1
    expected[TRUTH > 0] = expected[50:, 79] = 2
    assert dataset.classes == ("background", "leaf", "rust") and not dataset.left_out
    assert np.array_equal(dataset.read(dataset.train[0])[1], expected)
    assert (
        dataset.val[0].image.parent.name == "val2017" and not dataset.read(dataset.val[0])[1].any()
    )


@pytest.mark.parametrize(
    ("outline", "fault"),
    [
        ([], "A box alone is not a mask"),
        ([[1, 1, 9, 9]], "fewer than 3 points"),
        ([[1, 1, 9, 9, 5, 1, 2]], "not pairs of numbers"),
        (packed(TRUTH) | {"counts": packed(TRUTH)["counts"][:9]}, "do not add up"),
        (packed(TRUTH[:30]), "80x30, but its upright image is 80x60"),
    ],
)
def test_a_broken_coco_annotation_leaves_out_its_image(outline, fault):
    coco(HERE / "labels.json", [(9, outline)], ["a.jpg", "b.jpg"])
    for name in "ab":
        save(HERE / f"{name}.jpg", RGB)
    dataset = open_dataset(HERE)
    assert [e.image.name for e in dataset.examples] == ["b.jpg"]
    assert "labels.json" in dataset.faults[0].message and fault in dataset.faults[0].message


def test_a_broken_val_file_is_not_replaced_by_the_training_images():
    coco(HERE / "train.json", [(9, packed(TRUTH))])
    write(HERE / "val.json", json.dumps({"images": []})[:-3])
    save(HERE / "images/a.jpg", RGB)
    with pytest.raises(InputError, match=r"val\.json: not valid JSON"):
        open_scored(HERE)


@given(st.integers(0, 999))
def test_run_lengths_are_unpacked_as_they_were_packed(seed):
    mask = (texture(seed)[..., 0] > seed % 256).astype(np.uint8)
    runs = run_lengths(packed(mask)["counts"])
    assert np.array_equal(np.repeat(np.arange(len(runs)) % 2, runs), mask.ravel("F"))


def yolo(**labels):
    write(HERE / "data.yaml", "names:\n  0: Leaf\n  1: rust\n")
    for name, text in labels.items():
        save(HERE / f"images/train/{name}.jpg", RGB)
        if text is not None:
            write(HERE / f"labels/train/{name}.txt", text)


_RUST_ON_LEAF = "\ufeff1 .125 .17 .24 .17 .24 .24 .125 .24\r\n0 0 0 .5 0 .5 .5 0 .5\r\n"


def test_yolo_polygons_and_healthy_images():
    yolo(a=_RUST_ON_LEAF, empty="", missing=None)
    found, expected = masks(), np.zeros_like(TRUTH)
    expected[:31, :41] = 1
    assert np.array_equal(found["a"], expected + TRUTH)
    assert not found["empty"].any() and not found["missing"].any()
    assert open_dataset(HERE).classes == ("background", "leaf", "rust")


@pytest.mark.parametrize(
    ("listed", "names"),
    [(None, ("class1", "class2")), ("a\nb", ("a", "b")), ("background\na\nb", ("a", "b"))],
)
def test_yolo_without_its_yaml(listed, names):
    yolo(a=_RUST_ON_LEAF)
    (HERE / "data.yaml").unlink()
    if listed:
        write(HERE / "labels/classes.txt", listed)
    assert open_dataset(HERE).classes[1:] == names and masks()["a"][12, 12] == 2


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("0 .5 .5 .2 .2", "line 1: a box is not a mask"),
        ("\n0 0 0 .5 0 .5", "line 2: write a class number"),
        ("0 0 0 40 0 40 30", "from 0 to 1"),
        ("0 0 0 nan 0 .5 .5", "from 0 to 1"),
        ("0 0,1 0 0,5 0 0,5 0,5", "could not convert"),
        ("2 0 0 .5 0 .5 .5", "class 2 is not among"),
    ],
)
def test_a_broken_yolo_file_is_not_a_healthy_image(text, fault):
    yolo(a=_RUST_ON_LEAF, b=text)
    dataset = open_dataset(HERE)
    assert len(dataset.examples) == 1 == dataset.left_out
    assert "b.txt" in dataset.faults[0].message and fault in dataset.faults[0].message


def test_a_yolo_label_may_keep_its_images_ending():
    yolo(a=_RUST_ON_LEAF, b=None)
    write(HERE / "labels/train/b.jpg.txt", _RUST_ON_LEAF)
    assert masks()["b"][12, 12] == 2
    write(HERE / "labels/train/b.txt", "")
    assert list(masks()) == ["a"]


@pytest.mark.parametrize("orphan", ["b (1).txt", "label_b.txt", "b.png.txt"])
def test_no_image_is_healthy_beside_a_label_that_lacks_an_image(orphan):
    yolo(a=_RUST_ON_LEAF, b=None)
    write(HERE / "labels/train" / orphan, _RUST_ON_LEAF)
    assert list(masks()) == ["a"]
    assert {fault.path.name for fault in open_dataset(HERE).faults} == {orphan, "b.jpg"}


def test_a_roboflow_export_is_scored_on_its_test_split_and_not_trained_on():
    folder = real_data("formats/yolo")
    dataset = open_scored(folder)
    assert dataset.classes[1:] == ("big-leaf", "small-leaf") and len(dataset.examples) == 3
    assert all(dataset.read(e)[1].any() for e in dataset.examples)
    with pytest.raises(InputError, match="no images outside its test split"):
        open_dataset(folder)


def test_voc_follows_its_lists_and_cvats_colours():
    for name in ("a", "b", "boxes only"):
        save(HERE / f"JPEGImages/{name}.jpg", RGB)
    for name, split in (("a", "train"), ("b", "val")):
        save(HERE / f"SegmentationClass/{name}.png", np.uint8([(0, 0, 0), (250, 50, 83)])[TRUTH])
        save(HERE / f"SegmentationObject/{name}.png", TRUTH)
        write(HERE / f"ImageSets/Segmentation/{split}.txt", f"{name}\n")
    write(
        HERE / "labelmap.txt",
        "# label:color_rgb:parts:actions\nRust:250,50,83::\nbackground:0,0,0::",
    )
    dataset = open_dataset(HERE)
    assert dataset.classes[1:] == ("rust",) and [e.image.stem for e in dataset.val] == ["b"]
    assert np.array_equal(dataset.read(dataset.train[0])[1], TRUTH)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train_images/a.jpg", "train_masks/a.png"),
        ("img_dir/train/a.jpg", "ann_dir/train/a.png"),
        ("a.jpg", "Ground Truth/a_segmentation.png"),
        ("Blätter/a.png", "Flecken/a.png"),
    ],
)
def test_sister_folders_by_other_names(image, mask):
    save(HERE / image, RGB)
    save(HERE / mask, TRUTH * 255)
    assert np.array_equal(masks()["a"], TRUTH)


def test_scoring_decodes_each_of_its_own_masks_once_and_no_others(monkeypatch):
    write(HERE / "classes.txt", "background\nrust")
    for split in ("train", "val"):
        save(HERE / split / "a.jpg", RGB)
        save(HERE / split / "a_mask.png", TRUTH * 255)
    write(HERE / "train/unpaired.jpg", "")
    opened, real = [], mask_stats.open_image
    monkeypatch.setattr(mask_stats, "open_image", lambda path: opened.append(path) or real(path))
    assert not open_scored(HERE).left_out and opened == [HERE / "val/a_mask.png"]


def test_a_grey_level_keeps_its_class_where_val_lacks_another():
    write(HERE / "classes.txt", "background\nleaf\nrust")
    for split, mask in (
        ("train", TRUTH * 127 + 127 * np.eye(60, 80, dtype=np.uint8)[::-1] * 2),
        ("val", TRUTH * 254),
    ):
        save(HERE / split / "a.jpg", RGB)
        save(HERE / split / "a_mask.png", mask)
    dataset = open_scored(HERE)
    assert np.array_equal(dataset.read(dataset.examples[0])[1], 2 * TRUTH)


def test_yolos_yaml_names_the_folders_of_its_splits():
    write(HERE / "data.yaml", "names: [leaf, rust]\ntrain: images/may\nval: [../set/images/june]")
    for month in ("may", "june", "july"):
        save(HERE / f"images/{month}/a.jpg", RGB)
        write(HERE / f"labels/{month}/a.txt", _RUST_ON_LEAF)
    assert [e.image.parent.name for e in open_dataset(HERE).val] == ["june"]


def test_empty_text_files_beside_masks_do_not_make_a_healthy_yolo_set():
    save(HERE / "a_mask.png", TRUTH)
    for name in "ab":
        save(HERE / f"{name}.jpg", RGB)
        write(HERE / f"{name}.txt", "")
    with pytest.raises(InputError, match=r"no mask for set/b\.jpg"):
        open_dataset(HERE)


def test_labelmes_per_image_exports_do_not_hide_its_shapes():
    for name in ("rust", "scab"):
        labelme(HERE / f"{name}.json", [SPOT | {"label": name}], RGB)
        write(HERE / f"{name}_json/label_names.txt", f"_background_\n{name}")
    assert open_dataset(HERE).classes == ("background", "rust", "scab")
