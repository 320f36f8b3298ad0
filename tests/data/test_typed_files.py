"""Class lists, split lists and group tables, as people and spreadsheets write them."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest

from kanedge import InputError
from kanedge.data.formats import find_examples
from kanedge.data.listing import Listing
from kanedge.tasks.images.dataset import open_dataset
from tests.labels import labelme, shape, texture, write
from tests.samples import save

HERE, RGB, SPOT = Path("set"), texture(0), shape("rust", [[10, 10], [19, 14]])
BANDS = np.repeat(np.uint8([0, 1, 2]), 1600).reshape(60, 80)


def only_mask():
    dataset = open_dataset(HERE)
    return dataset.classes, dataset.read_mask(dataset.examples[0])


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("classes.txt", "0 background\n1 leaf\n2 leaf rust", (0, 1, 2)),
        ("classes.txt", "2: Leaf Rust\n1: leaf", (0, 1, 2)),
        ("classes.txt", "1. leaf\n2. leaf rust", (0, 1, 2)),
        ("classes.txt", "Classes:\n- leaf  # green\n- \u201cleaf rust\u201d", (0, 1, 2)),
        ("classes.txt.txt", "background;;\nleaf\u200b;;\n;;\n'leaf rust';;", (0, 1, 2)),
        ("classes.csv", 'Ours\nname;id\n"leaf";1.0\n"background";0.0\n"leaf rust";2.0', (0, 1, 2)),
        ("_classes.CSV", "Pixel Value, Class\n0, background\n1, leaf\n2, leaf rust", (0, 1, 2)),
        ("classes.txt", "leaf = 255\nleaf rust = 128", (0, 255, 128)),
        ("classes.txt", "background=0\nleaf=1\nleaf rust=4", (0, 1, 4)),
        ("classes.txt", "background #000000\nleaf = #FFFFFF\nleaf rust: #808080", (0, 255, 128)),
        ("classes.csv", "name,r,g,b\nbg,9,9,9\nleaf,0,0,0\nleaf rust,(70, 70, 70)", (9, 0, 70)),
        ("labelmap.txt", "background:0,0,0::\nleaf:0,99,0::\nleaf rust:99,0,0::", (0, 1, 2)),
    ],
)
def test_each_value_of_a_mask_gets_the_class_that_was_meant(name, text, values):
    save(HERE / "a.jpg", RGB)
    save(HERE / "a_mask.png", np.uint8(values)[BANDS])
    write(HERE / name, text)
    classes, mask = only_mask()
    assert [classes[index] for index in mask[::20, 0]] == ["background", "leaf", "leaf rust"]


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("classes.txt", '# ours\n"leaf"\n"rust"', ("leaf", "rust")),
        ("classes.txt", "1 rust\n0 leaf", ("leaf", "rust")),
        ("classes.txt", "class\n2 spot mite\nname plate", ("2 spot mite", "name plate")),
        ("classes.txt", "1. leaf\n2. rust", ("leaf", "rust")),
        ("classes.txt", "class 1\nclass 2", ("class 1", "class 2")),
        ("data.yaml", "Names: [no, 010]\ntest: null", ("no", "010")),
    ],
)
def test_yolos_classes_are_read_as_typed(name, text, names):
    save(HERE / "a.jpg", RGB)
    write(HERE / "a.txt", "0 0 0 1 0 1 1 0 1\n1 0 0 1 0 1 1")
    write(HERE / name, text)
    classes, mask = only_mask()
    assert classes[1:] == names and mask.max() == 2


def test_a_number_that_starts_one_name_is_part_of_it():
    save(HERE / "a.jpg", RGB)
    save(HERE / "a_mask.png", BANDS * 99)
    write(HERE / "classes.txt", "background = 0,0,0\n2 spot = 99,99,99\nrust = 198,198,198")
    classes, mask = only_mask()
    assert classes == ("background", "2 spot", "rust") and np.array_equal(mask, BANDS)


def test_yolos_keypoints_do_not_pass_for_polygons():
    save(HERE / "a.jpg", RGB)
    write(HERE / "a.txt", "0 .5 .5 .2 .2 .4 .4 .6 .6")
    write(HERE / "data.yaml", "names: [leaf]\nkpt_shape: [2, 2]")
    with pytest.raises(InputError, match="keypoints are not masks"):
        open_dataset(HERE)


def test_an_accent_is_one_letter_however_it_is_stored():
    for seed, form in enumerate(("NFC", "NFD")):
        stem, label = (unicodedata.normalize(form, text) for text in (f"é{seed}", "brûlure"))
        labelme(HERE / f"{stem}.json", [SPOT | {"label": label}], RGB)
    write(HERE / "val.txt", "é1.jpg")
    dataset = open_dataset(HERE)
    assert dataset.classes[1:] == ("brûlure",) and [e.image.stem[-1] for e in dataset.val] == ["1"]


@pytest.fixture
def four():
    for number in range(1, 5):
        labelme(HERE / f"{number:03}.json", [SPOT], RGB)


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("val.txt", '001.jpg\n"C:\\My Set\\003.jpg"'),
        ("val.txt", "filename\n001.jpg,\n# and\n\ufeff003.jpg,"),
        ("val_list.txt", "images/001.jpg masks/001.png\nimages/003.jpg\t1"),
        ("splits/Val.txt.txt", "1\n3"),
        ("val.csv", ",image,grade\n2,001.jpg,4\n4,003.jpg,2"),
    ],
)
def test_every_image_of_a_val_list_is_kept_from_training(name, text):
    write(HERE / name, text)
    assert [e.image.stem for e in open_dataset(HERE).val] == ["001", "003"]


@pytest.mark.usefixtures("four")
def test_one_mistyped_line_does_not_put_a_test_image_in_training():
    (HERE / "test.txt").write_text("001.jpg\n0O3.jpg", "utf-16")
    with pytest.raises(InputError, match=r"test\.txt, line 2: 0O3\.jpg matches no image"):
        open_dataset(HERE)
    write(HERE / "train.txt", "002\n003\n004")
    assert len(open_dataset(HERE).examples) == 3


def test_a_stale_line_casts_doubt_on_train_only_where_its_list_draws_on_train():
    for name in ("train/a", "train/b", "val/c"):
        labelme(HERE / f"{name}.json", [SPOT], RGB)
    write(HERE / "val.txt", "c.jpg\ngone.jpg")
    assert [e.image.stem for e in open_dataset(HERE).train] == ["a", "b"]
    write(HERE / "val.txt", "a.jpg\ngone.jpg")
    with pytest.raises(InputError, match=r"gone\.jpg matches no image"):
        open_dataset(HERE)


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        (["TrainSet", "test_data", "Validation Set"], ["train", "test", "val"]),
        (["leaves_train", "leaves_test", "field test 2"], ["train", "test", None]),
        (["train_val/val", "training/val", "contest"], ["val", "val", None]),
    ],
)
def test_splits_by_the_names_that_people_give_folders(folders, splits):
    for folder in folders:
        labelme(HERE / folder / "a.json", [SPOT], RGB)
    found = {e.image.parent: e.split for e in find_examples(Listing(HERE)).examples}
    assert [found[HERE / folder] for folder in folders] == splits


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    "text",
    [
        "001.jpg,Ann\n002.jpg,ann \n003.jpg,P-07\n004.jpg,p7",
        "Trial 2026\n\nplot;image\n1;1\n1.0;2\n2;3\n2;4",
        "date\timage\tPatient ID\nmay\t001\ta\njune\t002\ta\nmay\t003\tb\njune\t004\tb",
        'sep=;\n"D:\\x\\001.JPG";"a, b"\nD:\\x\\002.JPG;a, b\n003.jpg;c\n004.jpg;c\ngone.jpg;d',
    ],
)
def test_a_table_gives_the_groups_that_were_meant(text):
    write(HERE / "groups.csv", text)
    a, b, c, d = (example.group for example in open_dataset(HERE).examples)
    assert a and c and a == b != c == d


@pytest.mark.usefixtures("four")
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("groups.csv", "001.jpg,a\n002.jpg,\n003.jpg,b", "line 2: 002.jpg has no group"),
        ("groups.csv", "001.jpg,a\n001.jpg,b", "line 2: 001.jpg is in 'b', but also in 'a'"),
        ("groups.csv", "001.jpg,a\n0O2.jpg,a", "line 2: 0O2.jpg matches no image"),
        ("groups.csv", "image,date,who\n001.jpg,may,a", "unclear which column"),
        ("groups.xlsx", "PK", "Save it as groups.csv"),
    ],
)
def test_a_table_that_could_part_a_patients_images_is_refused(name, text, cause):
    write(HERE / name, text)
    with pytest.raises(InputError, match=cause):
        open_dataset(HERE)


def test_an_image_that_the_table_lacks_stays_with_its_patient():
    for name in ("patient1/a", "patient1/new", "patient2/b"):
        labelme(HERE / f"{name}.json", [SPOT], RGB)
    write(HERE / "groups.csv", "a.jpg,Ann\nb.jpg,Bob")
    assert [example.group for example in open_dataset(HERE).examples] == ["Ann", "Ann", "Bob"]
