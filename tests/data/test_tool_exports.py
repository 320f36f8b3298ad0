"""One picture of a leaf and its lesion, as each labelling tool and public layout stores it."""

import csv
import json
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from kanedge import InputError
from kanedge.data.formats.label_studio import brush_alpha
from kanedge.tasks.images.dataset import open_boxed, open_dataset
from tests.labels import texture, write
from tests.samples import save

HERE, NAMES = Path("set"), ("background", "leaf", "rust")
LEAF, RUST = [(8, 6), (72, 6), (72, 48), (8, 48)], [(16, 12), (32, 12), (32, 24), (16, 24)]
TRUTH = np.zeros((60, 80), np.uint8)
TRUTH[6:48, 8:72], TRUTH[12:24, 16:32] = 1, 2
COLOURS = np.array([(0, 0, 0), (48, 112, 32), (176, 112, 32)], np.uint8)
ROWS, COLUMNS = np.indices(TRUTH.shape) + 0.5


def photo(name="images/a.jpg", seed=0):
    return save(HERE / name, texture(seed))


def binary(name, inside):
    save(HERE / name, inside.astype(np.uint8) * 255)


def only_mask():
    dataset = open_dataset(HERE)
    assert not dataset.faults and len(dataset.examples) == 1
    return dataset.classes, dataset.read_mask(dataset.examples[0])


def cvat(*images, name="annotations.xml"):
    labels = "".join(f"<label><name>{n}</name></label>" for n in ("Leaf", "rust"))
    labels += "<label><name>blurred</name><type>tag</type></label>"
    meta = f"<meta><job><labels>{labels}</labels></job></meta>"
    entries = (
        f'<image {about} width="80" height="60">{shapes}</image>' for about, shapes in images
    )
    write(HERE / name, f"<annotations><version>1.1</version>{meta}{''.join(entries)}</annotations>")


def cvat_polygon(name, corners, z=0):
    points = ";".join(f"{x:.2f},{y:.2f}" for x, y in corners)
    return f'<polygon label="{name}" points="{points}" z_order="{z}"/>'


def cvat_polygons():
    shapes = cvat_polygon("rust", RUST) + cvat_polygon("Leaf", LEAF) + '<tag label="blurred"/>'
    cvat((f'name="{photo().name}"', shapes))


def cvat_brush():
    runs = [0, *(len(list(run)) for _, run in groupby((TRUTH == 1)[6:48, 8:72].ravel()))]
    place = 'left="8" top="6" width="64" height="42"'
    leaf = f'<mask label="leaf" rle="{str(runs)[1:-1]}" {place} z_order="2"/>'
    cvat((f'name="{photo().stem}"', leaf + '<box label="rust" xtl="8" ytl="6" xbr="72" ybr="48"/>'))


def via_regions(key="kind", values=("leaf", "rust")):
    xs, ys = zip(*LEAF, strict=True)
    leaf = {"name": "polygon", "all_points_x": xs, "all_points_y": ys}
    rust = {"name": "rect", "x": 16, "y": 12, "width": 16, "height": 12}
    pairs = zip((leaf, rust), values, strict=True)
    return [{"shape_attributes": shape, "region_attributes": {key: v}} for shape, v in pairs]


def via_1():
    regions = dict(enumerate(via_regions(values=({"leaf": True}, {"leaf": False, "rust": True}))))
    write(HERE / "via_region_data.json", {"a.jpg9": {"filename": photo().name, "regions": regions}})


def via_2_project():
    regions = via_regions("Class", "12")
    regions[0]["region_attributes"]["quality"] = "good"
    images = {"a.jpg9": {"filename": photo().name, "regions": regions}}
    options = {"region": {"Class": {"options": {"1": "Leaf", "2": "Rust"}}}}
    write(HERE / "project.json", {"_via_img_metadata": images, "_via_attributes": options})


def via_csv():
    photo()
    with (HERE / "via.csv").open("w", newline="") as file:
        rows = [["a.jpg", *map(json.dumps, region.values())] for region in via_regions()]
        csv.writer(file).writerows(
            [["filename", "region_shape_attributes", "region_attributes"], *rows]
        )


def via_csv_from_a_spreadsheet():
    via_csv()
    rows = list(csv.reader((HERE / "via.csv").read_text().splitlines()))
    with (HERE / "via.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["Orchard"], *(row[::-1] for row in rows)])


def via_3():
    shapes = [7, *np.ravel(LEAF).tolist()], [2, 16, 12, 16, 12]
    project = {
        "project": {},
        "attribute": {"1": {"aname": "kind", "options": {"0": "leaf", "1": "rust"}}},
        "file": {"5": {"fname": photo().name}},
        "view": {"3": {"fid_list": [5]}},
        "metadata": {n: {"vid": "3", "xy": xy, "av": {"1": str(n)}} for n, xy in enumerate(shapes)},
    }
    write(HERE / "via3.json", project)


def packed_runs(values, literal=0):
    """Label Studio's bit stream. The first `literal` values are spelled out, the rest in runs."""
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    if literal:
        bits += f"010{literal - 1:08b}" + "".join(f"{value:08b}" for value in values[:literal])
    for value, run in groupby(values[literal:]):
        count = len(list(run)) - 1
        bits += (f"100{count:03b}" if count < 8 else f"111{count:016b}") + f"{value:08b}"
    return np.packbits(list(map(int, bits))).tolist()


@given(arrays(np.uint8, (3, 5, 4), elements=st.sampled_from([0, 0, 7, 255])), st.integers(0, 60))
def test_a_brush_masks_alpha_is_unpacked(rgba, literal):
    packed = bytes(packed_runs(rgba.ravel().tolist(), literal))
    assert np.array_equal(brush_alpha(packed, (5, 3)), rgba[..., 3])
    with pytest.raises(ValueError, match="cut short"):
        brush_alpha(packed[:-1], (5, 3))


SIZE = {"original_width": 80, "original_height": 60}
BRUSH = {"rle": packed_runs(((TRUTH == 2) * 255).repeat(4).tolist()), "brushlabels": ["Rust"]}
OUTLINE = {"points": (np.array(LEAF) / (0.8, 0.6)).tolist()}


def task(name, *values, **more):
    results = [{"id": key, **SIZE, "value": value} for key, value in values]
    return {"data": {"image": name}, "annotations": [{"result": results, **more}]}


def studio_json():
    photo("images/my leaf.jpg")
    values = ("a", BRUSH), ("b", OUTLINE), ("b", {"labels": ["leaf"]})
    entry = task("/data/upload/3/8a1b2c3d-my_leaf.jpg", *values)
    entry["annotations"].append({"result": [], "was_cancelled": True})
    write(HERE / "project-3.json", [entry])
    binary("task-1-annotation-1-by-1-tag-Rust-0.png", TRUTH == 2)


def studio_min():
    regions = [BRUSH | SIZE, OUTLINE | SIZE | {"polygonlabels": ["leaf"]}]
    image = f"/data/local-files/?d=leaves/{photo().name}"
    write(HERE / "min.json", [{"image": image, "id": 1, "annotation_id": 4, "tag": regions}])


def named_folders():
    photo("val/images/a.jpg")
    binary("val/masks/Leaf/a.png", TRUTH > 0)
    save(HERE / "val/masks/rust/a_rust.png", (TRUTH == 2).astype(np.uint8))


def sibling_folders():
    photo()
    binary("leaf_masks/a.png", TRUTH > 0)
    binary("Rust/a.png", TRUTH == 2)


def numbered_folders(first=0, classes="leaf\nrust"):
    photo()
    for number, inside in enumerate([TRUTH > 0, TRUTH == 2], first):
        binary(f"masks/{number}/a_mask.png", inside)
    write(HERE / "classes.txt", classes)


def numbered_from_one():
    numbered_folders(1, "\n".join(NAMES))


def one_hot():
    numbered_from_one()
    binary("masks/0/a_mask.png", TRUTH == 0)


def cvat_with_two_backgrounds():
    photo("JPEGImages/a.jpg")
    picture = COLOURS[TRUTH]
    picture[:5] = 0, 215, 255
    save(HERE / "SegmentationClass/a.png", picture)
    lines = "Background:0,215,255::\nleaf:48,112,32::\nrust:176,112,32::\nbackground:0,0,0::"
    write(HERE / "labelmap.txt", lines)


def cityscapes_from_cvat():
    photo("imgsFine/leftImg8bit/default/a_leftImg8bit.png")
    for kind, mask in (("color", COLOURS[TRUTH]), ("labelIds", TRUTH), ("instanceIds", TRUTH * 9)):
        save(HERE / f"gtFine/default/a_gtFine_{kind}.png", mask)
    write(HERE / "label_colors.txt", "0 0 0 background\n48 112 32 leaf\n176 112 32 rust")


def camvid(images="701_StillsRaw_full", masks="LabeledApproved_full/a_L.png"):
    photo(f"{images}/a.png")
    save(HERE / masks, COLOURS[TRUTH])
    write(HERE / "label_colors.txt", "48 112 32\tLeaf\n176 112 32\t\tRust\n0 0 0\tVoid")


def camvid_from_cvat():
    camvid("default", "defaultannot/a.png")
    write(HERE / "default.txt", "/default/a.png defaultannot/a.png")


def camvid_with_a_table():
    camvid("train", "train_labels/a_L.png")
    (HERE / "label_colors.txt").unlink()
    write(HERE / "class_dict.csv", "name,r,g,b\nLeaf,48, 112, 32\nRust,176,112,32\nVoid,0,0,0")


def camvid_with_codes():
    photo()
    save(HERE / "labels/a_P.png", (TRUTH + 2) % 3)
    write(HERE / "codes.txt", "Leaf\nRust\nVoid")


@pytest.mark.parametrize(
    "export",
    [
        *(cvat_polygons, cvat_brush, cvat_with_two_backgrounds, studio_json, studio_min),
        *(via_1, via_2_project, via_csv, via_csv_from_a_spreadsheet, via_3, cityscapes_from_cvat),
        *(named_folders, sibling_folders, numbered_folders, numbered_from_one, one_hot),
        *(camvid, camvid_from_cvat, camvid_with_a_table, camvid_with_codes),
    ],
)
def test_every_export_gives_the_same_mask(export):
    export()
    classes, mask = only_mask()
    assert classes == NAMES and np.array_equal(mask, TRUTH)


@pytest.mark.parametrize("export", [numbered_folders, one_hot])
def test_numbered_folders_need_no_class_list(export):
    export()
    (HERE / "classes.txt").unlink()
    classes, mask = only_mask()
    assert classes == ("background", "class1", "class2") and np.array_equal(mask, TRUTH)


@pytest.mark.parametrize("ending", ["png", "jpg"])
def test_a_class_folders_masks_may_have_soft_edges(ending):
    photo()
    for name, inside in (("leaf", TRUTH > 0), ("rust", TRUTH == 2)):
        save(HERE / f"masks/{name}/a.{ending}", cv2.blur(inside.astype(np.uint8) * 255, (3, 3)))
    assert np.mean(only_mask()[1] != TRUTH) < 0.005


def test_a_lesion_that_covers_its_leaf_lies_on_top():
    photo()
    for name in ("blight", "leaf"):
        binary(f"masks/{name}/a.png", TRUTH > 0)
    classes, mask = only_mask()
    assert np.array_equal(mask, classes.index("blight") * (TRUTH > 0))


def test_u_kans_own_layout_is_one_class_and_a_missing_mask_is_named():
    photo("images/a.png")
    binary("masks/0/a_mask.png", TRUTH == 2)
    classes, mask = only_mask()
    assert classes == ("background", "target") and np.array_equal(mask, TRUTH == 2)
    photo("images/b.png", 1)
    with pytest.raises(InputError, match=r"no mask for set/images/b\.png"):
        open_dataset(HERE)


@pytest.mark.parametrize(
    ("kind", "ids"), [("labelIds", (0, 21, 26)), ("labelTrainIds", (255, 8, 13))]
)
def test_cityscapes_own_ids_are_its_scored_classes(kind, ids):
    photo("leftImg8bit_trainvaltest/leftImg8bit/train/ulm/ulm_0_19_leftImg8bit.png")
    stem = HERE / "gtFine_trainvaltest/gtFine/train/ulm/ulm_0_19_gtFine"
    save(Path(f"{stem}_{kind}.png"), np.array(ids, np.uint8)[TRUTH])
    save(Path(f"{stem}_color.png"), COLOURS[TRUTH])
    write(Path(f"{stem}_polygons.json"), {"imgHeight": 60, "imgWidth": 80, "objects": []})
    classes, mask = only_mask()
    expected = np.array(["background", "vegetation", "car"])[TRUTH]
    assert len(classes) == 20 and np.array_equal(np.array(classes)[mask], expected)


@pytest.mark.parametrize("tool", ["CVAT", "VIA", "Label Studio"])
def test_an_ellipse_turns_clockwise(tool):
    photo()
    if tool == "CVAT":
        cvat(
            ('name="a.jpg"', '<ellipse label="leaf" cx="40" cy="30" rx="24" ry="9" rotation="30"/>')
        )
    elif tool == "VIA":
        shape = {"name": "ellipse", "cx": 40, "cy": 30, "rx": 24, "ry": 9, "theta": np.pi / 6}
        write(HERE / "v.json", [{"filename": "a.jpg", "regions": [{"shape_attributes": shape}]}])
    else:
        value = {"x": 50, "y": 50, "radiusX": 30, "radiusY": 15, "rotation": 30}
        write(HERE / "s.json", [task("a.jpg", ("a", value | {"ellipselabels": ["leaf"]}))])
    turned = (COLUMNS - 40 + 1j * (ROWS - 30)) * np.exp(-1j * np.pi / 6)
    assert np.mean(only_mask()[1] != (np.hypot(turned.real / 24, turned.imag / 9) < 1)) < 0.005


def test_a_cvat_project_keeps_its_subsets_and_one_bad_image_spoils_no_other():
    for seed, name in enumerate(("Train/a", "Validation/a", "Train/b", "Train/c")):
        photo(f"images/{name}.jpg", seed)
    over_the_edge = cvat_polygon("rust", [(-5, -5), (10, -5), (10, 70), (-5, 70)])
    cvat(
        ('name="a.jpg" subset="Train"', over_the_edge),
        (
            'name="a.jpg" subset="Validation"',
            cvat_polygon("rust", RUST) + cvat_polygon("leaf", LEAF, 1),
        ),
        ('name="b.jpg" subset="Train"', '<polyline label="rust" points="1,1;9,9"/>'),
        ('name="c.jpg" subset="Train"', ""),
    )
    dataset = open_dataset(HERE)
    (edge, empty), (val,) = (
        [dataset.read_mask(e) for e in side] for side in (dataset.train, dataset.val)
    )
    assert np.array_equal(edge, 2 * (COLUMNS < 10)) and not empty.any()
    assert np.array_equal(val, TRUTH > 0)
    (fault,) = dataset.faults
    assert "b.jpg: a polyline has no area" in fault.message


def test_a_task_that_nobody_annotated_is_not_a_healthy_image():
    photo(), photo("images/b.jpg", 1)
    waiting = {"data": {"image": "b.jpg"}, "annotations": [], "predictions": [{"result": []}]}
    write(HERE / "s.json", [task("a.jpg", ("a", BRUSH)), waiting])
    (fault,) = open_dataset(HERE).faults
    assert "b.jpg: nobody has annotated it" in fault.message


def test_boxes_alone_are_prompts_and_never_masks():
    cvat((f'name="{photo().name}"', '<box label="rust" xtl="16" ytl="12" xbr="32" ybr="24"/>'))
    with pytest.raises(InputError, match="only boxes"):
        open_dataset(HERE)
    assert open_boxed(HERE).examples[0].outlines.boxes((80, 60)) == [(16, 12, 32, 24)]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("annotations.xml", '<annotations><track id="0"/></annotations>', "CVAT for images"),
        ("annotations.xml", '<annotations><image name="a.jpg"', "not valid XML"),
        ("Annotations/a.xml", "<annotation><object><bndbox>", "VOC boxes.*not a mask"),
        ("ann/a.jpg.json", {"objects": [{"classTitle": "rust"}]}, "Supervisely.*Export"),
        ("export.ndjson", {"data_row": {}}, "Labelbox.*Export"),
        ("train.csv", "ImageId,EncodedPixels\na.jpg,1 3", "run lengths.*PNG"),
        ("task-1-annotation-2-by-1-tag-rust-0.npy", "", "Label Studio.*Export JSON"),
        ("masks/a.npy", "", "NumPy.*PNG"),
        ("labels.zip", "", "Unpack"),
        ("ours.json", {"spots": []}, r"ours\.json.*not read.*Export"),
        (
            "via.json",
            [{"filename": "a.jpg", "regions": via_regions("organ") + via_regions("stage")}],
            "organ, stage. Call the right one class",
        ),
    ],
)
def test_what_is_not_read_is_named_with_what_to_do(cli, name, content, cause):
    photo()
    write(HERE / name, content)
    with pytest.raises(InputError, match=cause):
        open_dataset(HERE)
    said = cli("check", HERE)
    assert said.status and "no mask for" not in said.out + said.err and name in said.out + said.err


@pytest.mark.parametrize("lists", ["train.txt", "ImageSets/Segmentation/default.txt"])
def test_a_sets_lists_outrank_images_elsewhere_in_its_folder(lists):
    for seed, name in enumerate(("images/a", "a", "previews/b", "old/images/c", "old/images/d")):
        photo(f"{name}.jpg", seed)
    for name in ("masks/a.png", "old/masks/c.png"):
        binary(name, TRUTH == 2)
    write(HERE / lists, "a")
    assert np.array_equal(only_mask()[1], TRUTH == 2)
    assert "in folders that no list names" in open_dataset(HERE).notes[0]


@pytest.mark.parametrize("label", ["masks/a.png", "labels/a.txt"])
def test_an_unlisted_image_with_no_label_is_no_part_of_the_set(label):
    photo(), photo("images/b.jpg", 1)
    binary(label, TRUTH > 0) if "png" in label else write(HERE / label, "0 .1 .1 .5 .1 .5 .5")
    write(HERE / "train.txt", "./images/a.jpg")
    assert only_mask()[1].any()
    assert "in no list: set/images/b.jpg" in open_dataset(HERE).notes[-1]


@pytest.mark.parametrize(
    ("name", "uploaded"),
    [
        ("leaf (1).jpg", "8a1b2c3d-leaf_1.jpg"),
        ("IMG_7 copy.jpg", "8a1b2c3d-IMG_7_copy.jpg"),
        ("2024-05-01.jpg", "8a1b2c3d-2024-05-01.jpg"),
        ("a.jpg", "8a1b2c3d-0000-4000-8000-123456789abc-a.jpg"),
    ],
)
def test_a_photo_is_found_under_the_name_that_label_studio_gave_its_upload(name, uploaded):
    photo(f"images/{name}")
    write(HERE / "s.json", [task(f"/data/upload/3/{uploaded}", ("a", BRUSH))])
    assert np.array_equal(only_mask()[1], TRUTH == 2)


@pytest.mark.parametrize("export", [cvat_polygons, numbered_folders])
def test_a_phones_original_gives_way_to_the_copy_that_was_labelled(export):
    export(), photo("images/a.avif")
    assert np.array_equal(only_mask()[1], TRUTH)
    assert "copy: set/images/a.avif" in open_dataset(HERE).notes[-1]


def test_one_project_exported_twice_is_one_set():
    via_1(), via_csv()
    assert np.array_equal(only_mask()[1], TRUTH)


@pytest.mark.parametrize("tool", ["CVAT", "VIA", "Label Studio"])
def test_an_image_with_two_different_labels_is_left_out(tool):
    """The other may be an older export, or be of a namesake that is not in the folder."""
    photo(), photo("images/b.jpg", 1)
    if tool == "CVAT":
        names = "north/a.jpg", "south/a.jpg", "b.jpg"
        cvat(*((f'name="{n}"', cvat_polygon("rust", RUST) * ("s" in n)) for n in names))
    elif tool == "VIA":
        images = [("a.jpg", 8, []), ("a.jpg", 9, via_regions()), ("b.jpg", 9, [])]
        write(HERE / "v.json", [{"filename": n, "size": s, "regions": r} for n, s, r in images])
    else:
        write(HERE / "old.json", [task("a.jpg")])
        write(HERE / "today.json", [task("a.jpg", ("a", BRUSH)), task("b.jpg")])
    dataset = open_dataset(HERE)
    (fault,) = dataset.faults
    assert [e.image.name for e in dataset.examples] == ["b.jpg"]
    assert "a.jpg has two different labels" in fault.message


def test_each_of_several_exports_labels_its_own_images():
    for seed, job in enumerate(("job1", "job2")):
        photo(f"{job}/images/frame_0.png", seed)
        cvat(('name="frame_0"', cvat_polygon("rust", RUST)), name=f"{job}/annotations.xml")
    dataset = open_dataset(HERE)
    assert [e.image.parts[1] for e in dataset.examples] == ["job1", "job2"] and not dataset.faults


@pytest.mark.parametrize(
    "masks",
    [
        {"masks/batch1": TRUTH},
        {"masks/rust": COLOURS[1 + (TRUTH == 2)]},
        {"masks/index": TRUTH, "masks/colour": COLOURS[TRUTH]},
        {"semantic": TRUTH, "semantic_rgb": COLOURS[TRUTH]},
        {"masks/leaf": (TRUTH == 0) * 255, "masks/rust": (TRUTH != 2) * 255},
    ],
)
def test_only_a_folder_of_white_on_black_is_taken_for_a_class(masks):
    photo()
    for folder, mask in masks.items():
        save(HERE / folder / "a.png", mask.astype(np.uint8))
    with pytest.raises(InputError, match=r"a\.png is not one shade on black"):
        open_dataset(HERE)


@pytest.mark.parametrize(
    "masks", [{"batch1": TRUTH}, {"leaf": (TRUTH > 0) * (1 + (ROWS > 30)), "rust": TRUTH == 2}]
)
def test_a_class_list_says_whether_folders_or_values_are_the_classes(masks):
    photo(), write(HERE / "classes.txt", "\n".join(NAMES))
    for folder, mask in masks.items():
        save(HERE / "masks" / folder / "a.png", mask.astype(np.uint8))
    classes, mask = only_mask()
    assert classes == NAMES and np.array_equal(mask, TRUTH)


def test_listed_colours_may_be_one_level_apart():
    photo(), save(HERE / "masks/a.png", np.dstack([0 * TRUTH, 0 * TRUTH, TRUTH]))
    write(HERE / "labelmap.txt", "background:0,0,0::\nleaf:0,0,1::\nrust:0,0,2::")
    assert np.array_equal(only_mask()[1], TRUTH)
