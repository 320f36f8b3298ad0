"""Bags as a crash, a full disk or a repair leaves them."""

import shutil
import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from mcap.writer import CompressionType, Writer
from rosbags.highlevel import AnyReader

from kanedge.errors import Failure
from kanedge.io.bags.compression import zstd
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.sources import Sources
from tests.bags import Bag
from tests.samples import save

PICTURES = np.random.default_rng(0).integers(1, 256, (12, 48, 64, 3), np.uint8)


def record(kind, compression=None, seconds=range(12), folder="."):
    with Bag(Path(folder), kind, compression) as bag:
        for second in seconds:
            bag.fix(second, 40.0 + second)
            bag.picture(second, PICTURES[second])
    return bag.path if kind == "bag" else next(bag.path.glob(f"*.{kind}*"))


def as_ros_writes_mcap(source, **options):
    """By MCAP's own library, in several chunks with checksums."""
    with AnyReader([source]) as bag, open("ros.mcap", "wb") as file:
        writer = Writer(file, chunk_size=25_000, **options)
        writer.start("ros2" if bag.is2 else "ros1")
        channels = {}
        for c in bag.connections:
            name = c.msgtype if bag.is2 else c.msgtype.replace("/msg/", "/")
            schema = writer.register_schema(name, "ros2msg", c.msgdef.data.encode())
            channels[c.id] = writer.register_channel(c.topic, "cdr", schema)
        for connection, ns, content in bag.messages():
            writer.add_message(channels[connection.id], ns, bytes(content), ns)
        writer.finish()
    return Path("ros.mcap")


MAKERS = {
    "ros1": lambda: record("bag"),
    "ros1-lz4": lambda: record("bag", "LZ4"),
    "ros1-bz2": lambda: record("bag", "BZ2"),
    "ros1-as-mcap": lambda: as_ros_writes_mcap(record("bag")),
    "db3": lambda: record("db3"),
    "mcap-one-chunk": lambda: record("mcap"),
    "mcap-unchunked": lambda: as_ros_writes_mcap(record("mcap"), use_chunking=False),
    **{
        f"mcap-{way.name}": lambda way=way: as_ros_writes_mcap(record("mcap"), compression=way)
        for way in CompressionType
    },
}


def read(path):
    """The seconds of the frames, each checked against what was recorded then, and the failures."""
    items = list(Sources([str(path)]).frames(FrameOptions()))
    frames = [item for item in items if isinstance(item, Frame)]
    for frame in frames:
        second = round(frame.taken % 100)
        assert np.array_equal(frame.photo.rgb, PICTURES[second]) and frame.index == second
        assert frame.position is None or abs(frame.position.lat - 40 - second) <= 2
    return [frame.index for frame in frames], [i for i in items if isinstance(i, Failure)]


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("tail", [b"", bytes(30_000)], ids=["cut", "zeros"])
def test_a_bag_cut_anywhere_gives_the_frames_before_the_cut_and_names_it(maker, tail):
    path = MAKERS[maker]()
    whole = path.read_bytes()
    assert read(path) == ([*range(12)], [])
    for share in np.random.default_rng(1).uniform(0.5, 0.95, 6):
        path.write_bytes(whole[: int(share * len(whole))] + tail)
        seconds, failures = read(path)
        assert seconds == [*range(len(seconds))] and len(seconds) >= 12 * share - 5
        assert "cut short" in failures[-1].error or "damaged" in failures[-1].error


@pytest.mark.parametrize("maker", ["ros1-bz2", "mcap-ZSTD", "mcap-LZ4", "mcap-NONE"])
def test_a_damaged_chunk_costs_its_own_frames_and_the_rest_keep_their_numbers(maker):
    content = bytearray((path := MAKERS[maker]()).read_bytes())
    content[50_000:54_096] = bytes(4096)
    path.write_bytes(content)
    seconds, failures = read(path)
    assert sorted(seconds + [failure.frame for failure in failures]) == [*range(12)]
    assert 0 < len(failures) <= 4 and seconds[-1] == 11


@pytest.mark.parametrize("compression", [None, "LZ4"])
def test_a_bag_that_is_still_active_is_read_to_its_open_chunk(compression):
    content = bytearray(record("bag", compression).read_bytes())
    index_at = content.index(b"index_pos=") + 10
    content[index_at : index_at + 8] = bytes(8)
    size_at = content.index(b"size=", content.rindex(b"op=\x05")) + 5
    (stored,) = struct.unpack_from("<I", content, size_at + 4)
    content[size_at : size_at + 8] = bytes(8)
    Path("day").mkdir()
    Path("day/drive.bag.active").write_bytes(content[: size_at + 8 + stored])
    seconds, (failure,) = read("day")
    assert seconds == [*range(12)] and "cut short" in failure.error


def test_what_a_killed_recorder_left_in_its_log_is_read_and_left_alone():
    path = record("db3")
    with closing(sqlite3.connect(path)) as database:
        rows = database.execute("SELECT * FROM messages WHERE id > 6").fetchall()
        database.executescript("DELETE FROM messages WHERE id > 6; PRAGMA journal_mode = WAL")
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        database.commit()
        shutil.copytree("drive", "killed #1?", ignore=lambda *_: ["metadata.yaml"])
    before = {file: file.read_bytes() for file in Path("killed #1?").iterdir()}
    assert read("killed #1?") == ([*range(12)], [])
    assert {file: file.read_bytes() for file in Path("killed #1?").iterdir()} == before


@pytest.mark.parametrize("kind", ["mcap", "db3"])
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
@pytest.mark.parametrize("metadata", [None, "", "storage_identifier: ''\n  relative_file_pa"])
def test_metadata_is_not_needed_even_for_a_compressed_bag(kind, compression, metadata):
    record(kind, compression)
    if metadata is None:
        Path("drive/metadata.yaml").unlink()
    else:
        Path("drive/metadata.yaml").write_text(metadata)
    assert read("drive") == ([*range(12)], [])


def test_a_file_whose_compression_was_cut_is_read_once_or_as_far_as_it_goes():
    plain = record("mcap")
    parts = (plain.read_bytes()[at : at + 20_000] for at in range(0, 90_000, 20_000))
    Path(f"{plain}.zstd").write_bytes(b"".join(map(zstd.compress, parts))[:-100])
    assert read("drive") == ([*range(12)], [])
    plain.unlink()
    seconds, (failure,) = read("drive")
    assert len(seconds) >= 7 and "cut short" in failure.error


def test_a_split_bag_is_one_recording_whatever_its_metadata_lists():
    Path("all").mkdir()
    for number, seconds in ((2, range(6)), (10, range(6, 12))):
        record("mcap", seconds=seconds, folder=str(number)).rename(f"all/a_{number}.mcap")
    Path("all/a_11.mcap").touch()
    Path("all/metadata.yaml").write_text("relative_file_paths:\n- a_1.mcap\n- a/a_2.mcap\n")
    seconds, failures = read("all")
    assert seconds == [*range(12)]
    assert [failure.error for failure in failures] == [
        "a_1.mcap is missing",
        "a_11.mcap: not a readable ROS bag: the file is empty",
    ]


def test_a_photo_in_a_bags_folder_is_measured_too():
    record("mcap", seconds=[0])
    save(Path("drive/z.png"), PICTURES[0])
    sources = Sources(["drive"])
    assert [frame.source for frame in sources.frames(FrameOptions())] == ["drive", "drive/z.png"]
    assert sources.passed_over.summary() is None
