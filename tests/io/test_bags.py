import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from kanedge.errors import Failure, InputError
from kanedge.io.bags import bag_frames, is_bag
from kanedge.io.frames import FrameOptions
from tests.bags import START, Bag
from tests.samples import leaf_photo, save


def frames(path, topic=None, at_least=None, **more):
    found = bag_frames(path, FrameOptions(at_least, topic=topic, **more))
    return [item() if callable(item) else item for item in found]


@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_each_kind_of_bag_gives_its_frames_with_times_and_positions(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        for second in range(3):
            bag.image(second)
            bag.fix(second + 0.1, 45.0 + second, late=0.3)
    for path in (bag.path, *tmp_path.glob(f"drive/*.{kind}")):
        assert is_bag(path)
        found = frames(path)
        assert [(f.index, f.time_s, f.taken, f.live) for f in found] == [
            (second, second, START + second, False) for second in range(3)
        ]
        assert [(f.position.lat, f.position.age_s) for f in found] == [
            (45, 0.1),
            (46, 0.1),
            (47, 0.1),
        ]
        assert all(np.array_equal(f.photo.rgb, leaf_photo()[0]) for f in found)
        assert len({f.stem for f in found}) == 3


def test_a_bag_that_defines_no_message_types_is_read(tmp_path):
    with Bag(tmp_path, "db3") as bag:
        bag.image(0)
    with closing(sqlite3.connect(next(bag.path.glob("*.db3")))) as database, database:
        database.execute("DELETE FROM message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert frames(bag.path)[0].photo.size == (384, 320)


def test_odometry_stands_in_for_a_lost_fix_and_stale_positions_are_dropped(tmp_path):
    with Bag(tmp_path) as bag:
        bag.fix(0, 45.0)
        bag.image(0, stamped=False)
        for step in range(500):
            bag.odometry(9 + step / 250, step / 250)
        bag.odometry(10, 99.0, topic="/other_odom")
        bag.fix(10, 1.0, status=-1)
        bag.fix(10, 2.0, cut=30)
        bag.image(10)
        bag.image(20)
    first, second, third = frames(bag.path)
    assert (first.position.lat, first.taken) == (45, START)
    assert (second.position.lat, second.position.x, second.position.y) == (None, 1, 2)
    assert third.position is None


def test_several_image_topics_need_a_choice(tmp_path):
    with Bag(tmp_path) as bag:
        bag.image(0, "/left")
        bag.jpeg(0, "/right/compressed")
    for topic in (None, "/middle"):
        with pytest.raises(InputError, match=r"--topic .*, one of: /left, /right/compressed"):
            frames(bag.path, topic)
    (frame,) = frames(bag.path, "right/compressed", at_least=(192, 160))
    assert frame.photo.rgb.shape == (160, 192, 3) and frame.photo.size == (384, 320)
    (usual,) = frames(bag.path, usual_topic="/left")
    assert np.array_equal(usual.photo.rgb, leaf_photo()[0])


def test_a_camera_that_counts_from_its_own_start_still_gets_its_positions(tmp_path):
    with Bag(tmp_path) as bag:
        bag.fix(0, 45.0)
        bag.image(0.5, behind=START - 100)
    (frame,) = frames(bag.path)
    assert (frame.position.lat, frame.position.age_s, frame.taken) == (45, 0.5, START + 0.5)


def test_each_bag_in_a_folder_is_read_once_beside_its_photos(tmp_path, cli):
    for name, kind in (("1", "bag"), ("2", "mcap"), ("3", "db3")):
        (folder := tmp_path / "day" / name).mkdir(parents=True)
        with Bag(folder, kind) as bag:
            bag.image(0)
    Path("day/3/drive/metadata.yaml").unlink()  # As when the recorder is killed.
    save(Path("day/a.png"), leaf_photo()[0])
    lines = cli("run", "leaf", "day", "--json", "--backend", "onnxruntime").lines
    expected = ["day/a.png", "day/1/drive.bag", "day/2/drive", "day/3/drive/drive.db3"]
    assert [line["source"] for line in lines] == expected
    assert len({line["severity_pct"] for line in lines}) == 1


@pytest.mark.parametrize("kind", ["bag", "mcap"])
def test_a_malformed_frame_fails_alone(tmp_path, kind):
    with Bag(tmp_path, kind) as bag:
        bag.image(0, encoding="32FC1")
        bag.image(1, cut=100)
        bag.image(2)
    first, second, third = frames(bag.path)
    assert isinstance(first, Failure) and first.frame == 0 and "32FC1" in first.error
    assert isinstance(second, Failure) and third.index == 2


def test_a_bag_with_no_images_says_so(tmp_path):
    with Bag(tmp_path) as bag:
        bag.fix(0, 45.0)
    with pytest.raises(InputError, match="no Image"):
        frames(bag.path)


@pytest.mark.parametrize("content", [b"", b"a shopping list"])
@pytest.mark.parametrize("kind", ["bag", "mcap", "db3", "mcap.zstd"])
def test_what_is_no_bag_is_refused(kind, content):
    (path := Path(f"a.{kind}")).write_bytes(content)
    with pytest.raises(InputError, match="not a readable ROS bag"):
        frames(path)


def test_a_folder_of_photos_is_not_a_bag(tmp_path):
    (tmp_path / "metadata.yaml").write_text("farm: north")
    (tmp_path / "1.jpg").touch()
    assert not any(map(is_bag, (tmp_path, tmp_path / "1.jpg", tmp_path / "absent.bag")))
