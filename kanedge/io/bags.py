"""Frames from ROS 1 and ROS 2 bags, each with the position recorded beside it."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanedge.errors import Failure, InputError, require_extra
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.position import Position, PositionTracker
from kanedge.io.ros_images import photo_of, stamp_of, unix_time

if TYPE_CHECKING:
    from rosbags.highlevel import AnyReader

_ROS2_SUFFIXES = (".mcap", ".db3")
_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_FIX, _ODOMETRY = "sensor_msgs/msg/NavSatFix", "nav_msgs/msg/Odometry"


def is_bag(path: Path) -> bool:
    if not path.is_dir():
        return path.suffix in (".bag", *_ROS2_SUFFIXES) and path.is_file()
    # A folder of photos may have a metadata.yaml too.
    return (path / "metadata.yaml").is_file() and any(
        set(file.suffixes) & set(_ROS2_SUFFIXES) for file in path.iterdir()
    )


def whole_bag(path: Path) -> Path:
    """The ROS 2 bag that this file is a part of, or else the file."""
    is_part = set(path.suffixes) & set(_ROS2_SUFFIXES) and is_bag(path.parent)
    return path.parent if is_part else path


def bag_frames(path: Path, wanted: FrameOptions) -> Iterator[Frame | Failure]:
    """Every image on the wanted topic, which may be left out where only one has images."""
    require_extra("bags", "Reading a ROS bag")
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    try:
        # Bags from Humble and before do not define their own message types.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
            yield from _frames(bag, path, _image_topic(bag, wanted), wanted)
    except InputError:
        raise
    except Exception as error:  # rosbags passes on the errors of SQLite and each decompressor.
        raise InputError(f"not a readable ROS bag: {error or type(error).__name__}") from None


def _image_topic(bag: AnyReader, wanted: FrameOptions) -> str:
    topics = sorted({c.topic for c in bag.connections if c.msgtype in _IMAGES and c.msgcount})
    if not topics:
        raise InputError("the bag has no Image or CompressedImage messages")
    named = wanted.topic or (wanted.usual_topic if wanted.usual_topic in topics else None)
    chosen = [t for t in topics if not named or t.strip("/") == named.strip("/ ")]
    if len(chosen) != 1:
        cause = f"no images on {named}" if named else "several image topics"
        raise InputError(
            f"the bag has {cause}. Give --topic (or image_topic), one of: {', '.join(topics)}"
        )
    return chosen[0]


def _frames(
    bag: AnyReader, path: Path, topic: str, wanted: FrameOptions
) -> Iterator[Frame | Failure]:
    from rosbags.highlevel import AnyReaderError

    track, name = _Track(bag), path.resolve().stem
    images = [c for c in bag.connections if c.topic == topic and c.msgtype in _IMAGES]
    for index, (connection, recorded_ns, content) in enumerate(bag.messages(images)):
        try:
            message = bag.deserialize(content, connection.msgtype)
            photo = photo_of(message, wanted.at_least, wanted.bit_depth)
        except (InputError, AnyReaderError) as error:
            yield Failure(str(path), f"frame {index}: {error}")
            continue
        stamp = stamp_of(message, recorded_ns / 1e9)
        yield Frame(
            str(path),
            f"{name}_{index:06d}",
            photo,
            index=index,
            time_s=(recorded_ns - bag.start_time) / 1e9,
            position=track.at(stamp),
            taken=unix_time(stamp),
        )


class _Track:
    """Positions are read first, since the fix nearest to a frame is often recorded after it."""

    def __init__(self, bag: AnyReader) -> None:
        self._tracker = PositionTracker()
        fixes, poses = [], []
        for kind, stamp, message in _position_messages(bag):
            if kind == _ODOMETRY:
                poses.append((stamp, message.pose.pose.position.x, message.pose.pose.position.y))
            elif message.status.status >= 0:
                fixes.append((stamp, message.latitude, message.longitude))
        self._feeds = (
            (deque(sorted(fixes)), self._tracker.fix),
            (deque(sorted(poses)), self._tracker.odometry),
        )

    def at(self, stamp_s: float) -> Position | None:
        """Asked in order of time, as the tracker remembers only what is recent."""
        for waiting, feed in self._feeds:
            while waiting:
                stamp, a, b = waiting[0]
                feed(a, b, stamp)
                if stamp > stamp_s:
                    break  # The first one after the frame may be the nearest.
                waiting.popleft()
        return self._tracker.at(stamp_s)


def _position_messages(bag: AnyReader) -> Iterator[tuple[str, float, Any]]:
    """From the busiest topic of each kind: two odometries do not share an origin."""
    from rosbags.highlevel import AnyReaderError

    by_count = sorted(bag.topics.items(), key=lambda item: item[1].msgcount)
    busiest = {info.msgtype: name for name, info in by_count if info.msgtype in (_FIX, _ODOMETRY)}
    if connections := [c for c in bag.connections if c.topic in busiest.values()]:
        for connection, recorded_ns, content in bag.messages(connections):
            with suppress(AnyReaderError):  # Its neighbours stand in for a damaged fix.
                message = bag.deserialize(content, connection.msgtype)
                yield connection.msgtype, stamp_of(message, recorded_ns / 1e9), message
