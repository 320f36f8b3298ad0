import cv2
import numpy as np
import pytest
from PIL import Image

from kanedge import InputError
from kanedge.data.unlabelled import photos_to_learn_from
from kanedge.tasks.images.dataset import open_dataset
from tests.samples import leaf_photo, save

RGB, TRUTH = leaf_photo((160, 128), (25.0,))
BINARY = (TRUTH > 0).astype(np.uint8)
CRACKS = 3 * BINARY
CRACKS[2], CRACKS[5] = 1, 2
COLOURS = np.array([(0, 0, 0), (0, 176, 0), (255, 0, 0)], np.uint8)


def paletted(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    return image


def read_one(folder):
    dataset = open_dataset(folder)
    (example,) = dataset.examples
    return dataset.read(example)[1]


@pytest.mark.parametrize(
    ("name", "pixels", "expected"),
    [
        ("indices.png", TRUTH, TRUTH),
        ("sixteen.png", TRUTH.astype(np.uint16), TRUTH),
        ("indices-as-rgb.png", np.dstack([TRUTH] * 3), TRUTH),
        ("palette.png", paletted(TRUTH, COLOURS), TRUTH),
        ("greys.png", TRUTH * 127, TRUTH),
        ("white.png", BINARY * 255, BINARY),
        ("white16.png", BINARY.astype(np.uint16) * 65535, BINARY),
        ("byte-in-16.png", BINARY.astype(np.uint16) * 255, BINARY),
        ("index-in-red.png", np.dstack([TRUTH, 0 * TRUTH, 0 * TRUTH]), TRUTH),
        ("clear.png", np.dstack([np.full_like(RGB, 255), 0 * BINARY]), 0 * BINARY),
        ("bit.png", Image.fromarray(BINARY > 0), BINARY),
        ("red.png", COLOURS[2 * BINARY], BINARY),
        ("alpha.png", np.dstack([np.zeros_like(RGB), BINARY * 255]), BINARY),
        ("rgba.png", np.dstack([np.full_like(RGB, 200), BINARY * 255]), BINARY),
        ("soft.png", cv2.GaussianBlur(BINARY * 255, (5, 5), 1), BINARY),
        ("four-steps.png", cv2.blur(BINARY * 255, (1, 3)), BINARY),
        ("cracks.png", CRACKS * 85, CRACKS),
        ("black-second.png", paletted(1 - BINARY, COLOURS[[2, 0]]), BINARY),
        ("ignored16.png", np.uint16([0, 1, 65535])[TRUTH], np.uint8([0, 1, 255])[TRUTH]),
        ("float.tif", TRUTH.astype(np.float32), TRUTH),
        ("lossy.jpg", BINARY * 255, BINARY),
    ],
)
def test_masks_saved_any_way_give_the_same_classes(tmp_path, name, pixels, expected):
    save(tmp_path / "images" / f"{name[:-4]}.jpg", RGB)
    save(tmp_path / "masks" / name, pixels)
    assert np.mean(read_one(tmp_path) == expected) > 0.998


def test_255_beside_small_indices_is_ignored(tmp_path):
    save(tmp_path / "a.jpg", RGB)
    save(tmp_path / "a_mask.png", np.where(np.arange(160) < 5, 255, TRUTH).astype(np.uint8))
    assert open_dataset(tmp_path).coding.classes == 3 and (read_one(tmp_path)[:, :5] == 255).all()


def test_colours_need_names_and_then_follow_them(tmp_path):
    save(tmp_path / "a.jpg", RGB)
    save(tmp_path / "a_mask.png", COLOURS[TRUTH])
    with pytest.raises(InputError, match="0,176,0; 255,0,0"):
        open_dataset(tmp_path)
    (tmp_path / "classes.txt").write_text("background=0,0,0\nleaf = 0, 176, 0\nlesion=255,0,0")
    assert np.array_equal(read_one(tmp_path), TRUTH)


def test_palettes_renumbered_per_file_are_read_by_colour(tmp_path):
    for name, order in (("a", [0, 2]), ("b", [2, 0])):
        save(tmp_path / f"{name}.jpg", RGB)
        save(tmp_path / f"{name}_gt.png", paletted(BINARY ^ (name == "b"), COLOURS[order]))
    dataset = open_dataset(tmp_path)
    assert all(np.array_equal(dataset.read(e)[1], BINARY) for e in dataset.examples)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Images/a b.JPG", "Masks/a b.png"),
        ("images/train/a.jpg", "labels/train/a_label.png"),
        ("x/葉.jpg", "x/葉_mask.png"),
        ("a.jpg", "a.png"),
        ("train/raw/a.jpg", "train/masks/a.png"),
        ("images/a.jpg", "masks/a.jpg.png"),
        ("ann/a.jpg", "ann/a_mask.png"),
        ("images/Ann/a.jpg", "masks/Ann/a.png"),
        ("img/a.jpg", "ann/a.png"),
        ("train/a.jpg", "gt/train/a.png"),
    ],
)
def test_layouts_pair_up_among_clutter(tmp_path, image, mask):
    save(tmp_path / image, RGB)
    save(tmp_path / mask, TRUTH)
    (tmp_path / image).with_name("._a.jpg").write_bytes(b"resource fork")
    save(tmp_path / ".ipynb_checkpoints" / "a-checkpoint.png", RGB)
    assert np.array_equal(read_one(tmp_path), TRUTH)


def test_a_dull_surface_is_not_taken_for_a_mask(tmp_path):
    steel = np.random.default_rng(0).normal(120, 4, BINARY.shape).astype(np.uint8)
    save(tmp_path / "camera" / "a.jpg", steel)
    save(tmp_path / "painted" / "a.png", BINARY * 255)
    assert np.array_equal(read_one(tmp_path), BINARY)


def test_two_tools_shades_of_one_colour_are_one_class(tmp_path):
    for red in (236, 237):
        save(tmp_path / f"{red}.jpg", RGB)
        save(tmp_path / f"{red}_mask.png", np.uint8([(0, 0, 0), (red, 28, 36)])[BINARY])
    dataset = open_dataset(tmp_path)
    assert [np.array_equal(dataset.read_mask(e), BINARY) for e in dataset.examples] == [True] * 2


def test_a_patient_called_ann_is_one_among_the_others(tmp_path):
    for name in ("ann", "bob", "GT"):
        save(tmp_path / name / "1.png", RGB)
        save(tmp_path / name / "1_mask.png", TRUTH)
    save(tmp_path / "test" / "1.png", RGB)
    photos = [tmp_path / name / "1.png" for name in ("GT", "ann", "bob")]
    assert [e.image for e in open_dataset(tmp_path).examples] == photos
    assert photos_to_learn_from(tmp_path) == photos


def test_pictures_that_cannot_be_read_are_named(tmp_path):
    (tmp_path / "a.GIF").touch()
    with pytest.raises(InputError, match=r"PNG or JPEG: .*a\.GIF"):
        open_dataset(tmp_path)


def test_grey_levels_with_soft_edges_stay_classes_beside_an_empty_mask(tmp_path):
    bands = np.repeat(np.uint8([0, 1, 2, 3]), 32 * 160).reshape(128, 160)
    for name, mask in (("a", cv2.GaussianBlur(bands * 85, (5, 5), 1)), ("b", 0 * bands)):
        save(tmp_path / f"{name}.jpg", RGB)
        save(tmp_path / f"{name}_mask.png", mask)
    dataset = open_dataset(tmp_path)
    assert np.array_equal(dataset.read_mask(dataset.examples[0]), bands)


def test_a_folder_of_volumes_is_told_from_an_empty_one(tmp_path):
    (tmp_path / "a.nii.gz").touch()
    with pytest.raises(InputError, match="holds volumes and no images"):
        open_dataset(tmp_path)


def test_several_masks_are_their_union(tmp_path):
    save(tmp_path / "a.jpg", RGB)
    save(tmp_path / "a_mask.png", BINARY * 255 * (np.arange(160) < 80))
    save(tmp_path / "a_mask_1.png", BINARY * 255 * (np.arange(160) >= 80))
    assert np.array_equal(read_one(tmp_path), BINARY)


@pytest.mark.parametrize(
    "text",
    [
        "leaf\nlesion",
        "\ufeffBackground\r\nLeaf \r\n\r\nlesion\r\n",
        '"_background_"\n"leaf"\n"lesion"',
    ],
)
def test_class_lists_as_people_type_them(tmp_path, text):
    save(tmp_path / "a.jpg", RGB)
    save(tmp_path / "a_mask.png", TRUTH)
    (tmp_path / "classes.txt").write_text(text, encoding="utf-8", newline="")
    assert open_dataset(tmp_path).classes == ("background", "leaf", "lesion")


@pytest.mark.parametrize(
    ("files", "classes", "message"),
    [
        ({"b.jpg": RGB}, None, "no mask for .*b.jpg"),
        ({"b_mask.png": TRUTH}, None, "no image for the mask .*b_mask.png"),
        ({"a_mask.png": TRUTH[:50]}, None, "160x50, but its upright image is 160x128"),
        ({"b.jpg": RGB, "b_mask.png": BINARY * 255}, None, "b_mask.png holds 0 and 255, but"),
        ({"a_mask.png": TRUTH * 10}, None, r"values \[0, 10, 20\]"),
        ({"a_mask.png": 255 - (TRUTH == 2) * np.uint8(255)}, "background\nrust", "white fills"),
        ({"a_mask.png": TRUTH * 20}, None, "0,0,0; 20,20,20; 40,40,40"),
        ({"a_mask.png": np.uint8([0, 1, 100])[TRUTH]}, None, "cannot tell which class"),
        ({"a_mask.png": TRUTH.astype(np.uint16) * 1000}, None, "cannot tell which class"),
        ({"a_mask.tif": TRUTH / np.float32(2)}, None, "it holds fractions"),
        ({}, "0 background\n1 leaf\n1 lesion", "the same number"),
        ({}, "background=0\nleaf=1\nlesion=4", "lacks the mask colours 2,2,2"),
        ({}, "soil\nleaf\nlesion", "Start classes.txt with background"),
        ({"a_mask.png": BINARY * 255}, "leaf\nlesion", "cannot tell which class"),
        ({}, "background\nlesion", r"values \[0, 1, 2\], but classes.txt names 2"),
        ({}, "leaf\nbackground\nlesion", "background must be the first"),
        ({}, "background,leaf,lesion", "line 1"),
        ({}, "leaf, green\nlesion", "line 1"),
        ({}, "background\nleaf: 1\nlesion: 2", "line 2: write every class in the same form"),
    ],
)
def test_faults_are_named(tmp_path, files, classes, message):
    for name, pixels in {"a.jpg": RGB, "a_mask.png": TRUTH, **files}.items():
        save(tmp_path / name, pixels)
    if classes:
        (tmp_path / "classes.txt").write_text(classes)
    with pytest.raises(InputError, match=message):
        read_one(tmp_path)


def test_near_duplicates_stay_on_one_side_of_a_split(tmp_path):
    for seed in range(14):
        rgb, mask = leaf_photo((96, 96), seed=seed)
        for copy, pixels in enumerate((rgb, cv2.convertScaleAbs(rgb, alpha=0.85))):
            save(tmp_path / f"{100 * copy + seed}.jpg", pixels, quality=95 - 30 * copy)
            save(tmp_path / f"{100 * copy + seed}_mask.png", mask)
    dataset = open_dataset(tmp_path)
    train, val = ({int(e.image.stem) % 100 for e in side} for side in (dataset.train, dataset.val))
    assert len(val) == 2 and len(train) == 12
