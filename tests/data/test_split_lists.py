from pathlib import Path

import pytest

from kanedge import InputError
from kanedge.data.formats import find_examples
from kanedge.data.listing import Listing
from kanedge.tasks.images.dataset import open_dataset
from tests.labels import texture, write
from tests.samples import save

HERE, DAYS = Path("set"), {"day1": "train", "day2": "val", "day3": "test"}


@pytest.fixture(autouse=True)
def _days():
    for day in DAYS:
        save(HERE / day / "images/1.jpg", texture(0))
        write(HERE / day / "labels/1.txt", "0 .1 .1 .5 .1 .5 .5")


def splits():
    return {e.image.parts[1]: e.split for e in find_examples(Listing(HERE)).examples}


def write_yaml(entry, more=""):
    lines = [f"{split}: {entry.format(day=day, split=split)}\n" for day, split in DAYS.items()]
    write(HERE / "data.yaml", "".join(lines) + "names: [rust]\n" + more)


@pytest.mark.parametrize(
    ("entry", "more"),
    [
        ("{day}", ""),
        ("./{day}/", "path: ../datasets/leaves"),
        ("../{day}/images", ""),
        ("[/content/drive/{day}/images]", ""),
        ("D:\\Leaves\\{day}\\Images", ""),
        ("{split}_files.txt", "path: lists"),
    ],
)
def test_yolos_yaml_gives_the_splits_wherever_it_was_written(entry, more):
    write_yaml(entry, more)
    for day, split in DAYS.items():
        write(HERE / f"lists/{split}_files.txt", f"./{day}/images/1.jpg\n")
    assert splits() == DAYS
    assert [e.image.parts[1] for e in open_dataset(HERE).train] == ["day1"]


@pytest.mark.parametrize("name", ["{}.txt", "autosplit_{}.txt"])
@pytest.mark.parametrize("line", ["./{}/images/1.jpg", "C:\\old\\{}\\images\\1.JPG", "{}/1"])
def test_lists_tell_namesakes_apart_by_their_folders(name, line):
    for day, split in DAYS.items():
        write(HERE / name.format(split), line.format(day))
    assert splits() == DAYS


def test_the_test_split_holds_where_val_repeats_train():
    for split, days in (("train", "12"), ("val", "12"), ("test", "3")):
        write(HERE / f"{split}.txt", "".join(f"day{day}/images/1.jpg\n" for day in days))
    assert splits() == {"day1": "train", "day2": "train", "day3": "test"}


def test_a_list_takes_images_out_of_a_folder_named_train():
    for day in DAYS:
        (HERE / day).rename(write(HERE / "train/.keep", "").with_name(day))
    write(HERE / "test.txt", "train/day3/images/1.jpg")
    assert [e.image.parts[2] for e in open_dataset(HERE).examples] == ["day1", "day2"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("data.yaml", "train: day1\nval: day2\ntest: dya3", "'test: dya3' matches no image"),
        ("data.yaml", "train: day1\nval: gone.txt\nnames: [a]", "'val: gone.txt' matches no"),
        ("data.yaml", "train: day1\ntest: .", "test split holds every image"),
        ("test.txt", "other.jpg", "test.txt matches no image"),
        ("test.txt", "1.jpg", "may be set/day1/images/1.jpg or set/day2"),
    ],
)
def test_a_split_in_doubt_is_refused(name, text, cause):
    write(HERE / name, text)
    with pytest.raises(InputError, match=cause):
        splits()


def test_an_absent_test_split_is_no_fault_where_every_image_has_a_split():
    write(HERE / "data.yaml", "train: [day1, day3]\nval: day2\ntest: ../test/images\nnames: [a]")
    assert splits() == DAYS | {"day3": "train"}
