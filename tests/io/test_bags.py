import sqlite3
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from kanedge.errors import Failure, InputError
from kanedge.io.bags import bag_frames, is_bag
from kanedge.io.frames import FrameOptions
from tests.samples import leaf_photo, save

START = 1_800_000_000


class Bag:
    """Writes a bag of one of the kinds bag, mcap and db3. Times are seconds from START."""

    def __init__(self, folder, kind="mcap"):
        self._ros1, self._connections = kind == "bag", {}
        self._store = get_typestore(Stores.ROS1_NOETIC if self._ros1 else Stores.ROS2_HUMBLE)
        self.path = folder / ("drive.bag" if self._ros1 else "drive")
        plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
        self._writer = (
            rosbag1.Writer(self.path)
            if self._ros1
            else rosbag2.Writer(self.path, version=9, storage_plugin=plugin)
        )

    def __enter__(self):
        self._writer.open()
        return self

    def __exit__(self, *_):
        self._writer.close()

    def _new(self, name, *fields):
        return self._store.types[name.replace("/", "/msg/")](*fields)

    def _write(self, topic, name, seconds, *fields, late=0.0, stamped=True, cut=None, behind=0):
        nanoseconds = START * 10**9 + round(seconds * 1e9)
        stamp = self._new(
            "builtin_interfaces/Time", *divmod(nanoseconds * stamped - behind * 10**9, 10**9)
        )
        header = self._new("std_msgs/Header", *([0] if self._ros1 else []), stamp, "")
        message = self._new(name, header, *fields)
        kind = message.__msgtype__
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, kind, typestore=self._store
            )
        serialize = self._store.serialize_ros1 if self._ros1 else self._store.serialize_cdr
        content = serialize(message, kind)[:cut]
        self._writer.write(self._connections[topic], nanoseconds + round(late * 1e9), content)

    def image(self, seconds, topic="/camera", encoding="bgr8", **options):
        data = leaf_photo()[0][..., ::-1].flatten()
        self._write(
            topic, "sensor_msgs/Image", seconds, 320, 384, encoding, 0, 1152, data, **options
        )

    def jpeg(self, seconds, topic):
        data = cv2.imencode(".jpg", leaf_photo()[0][..., ::-1])[1].ravel()
        self._write(topic, "sensor_msgs/CompressedImage", seconds, "jpeg", data)

    def fix(self, seconds, lat, status=0, **options):
        fields = self._new("sensor_msgs/NavSatStatus", status, 1), lat, 7.0, 0.0, np.zeros(9), 0
        self._write("/fix", "sensor_msgs/NavSatFix", seconds, *fields, **options)

    def odometry(self, seconds, x, topic="/odom"):
        def new(name, *fields):
            return self._new(f"geometry_msgs/{name}", *fields)

        pose = new("Pose", new("Point", x, 2.0, 0.0), new("Quaternion", 0.0, 0.0, 0.0, 1.0))
        twist = new("Twist", *[new("Vector3", 0.0, 0.0, 0.0)] * 2)
        both = (
            new("PoseWithCovariance", pose, np.zeros(36)),
            new("TwistWithCovariance", twist, np.zeros(36)),
        )
        self._write(topic, "nav_msgs/Odometry", seconds, "", *both)


def frames(path, topic=None, at_least=None):
    return list(bag_frames(path, FrameOptions(at_least, topic=topic)))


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
    (usual,) = bag_frames(bag.path, FrameOptions(usual_topic="/left"))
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
    assert isinstance(first, Failure) and "frame 0" in first.error and "32FC1" in first.error
    assert isinstance(second, Failure) and third.index == 2


def test_a_bag_with_no_images_says_so(tmp_path):
    with Bag(tmp_path) as bag:
        bag.fix(0, 45.0)
    with pytest.raises(InputError, match="no Image"):
        frames(bag.path)


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("kind", ["bag", "mcap", "db3"])
def test_a_bag_that_is_cut_short_is_refused(tmp_path, kind, kept):
    with Bag(tmp_path, kind) as bag:
        bag.image(0)
    file = next(tmp_path.rglob(f"*.{kind}"))
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(InputError, match="not a readable ROS bag"):
        frames(bag.path)


def test_a_folder_of_photos_is_not_a_bag(tmp_path):
    (tmp_path / "metadata.yaml").write_text("farm: north")
    (tmp_path / "1.jpg").touch()
    assert not any(map(is_bag, (tmp_path, tmp_path / "1.jpg", tmp_path / "absent.bag")))
