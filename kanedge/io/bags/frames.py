"""A bag's images as frames, each with the position recorded beside it."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kanedge.errors import Failure, InputError
from kanedge.io.bags.bag import Bag
from kanedge.io.bags.messages import Topic
from kanedge.io.frames import Frame, FrameOptions, preview_size
from kanedge.io.pending import BadFrame, Pending
from kanedge.io.position import Position, PositionTracker, fix_error_m
from kanedge.io.ros_images import photo_of, stamp_of, unix_time

_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_FIX, _ODOMETRY = "sensor_msgs/msg/NavSatFix", "nav_msgs/msg/Odometry"


def frames(path: Path, parts: list[Path], wanted: FrameOptions) -> Iterator[Pending | Failure]:
    with ExitStack() as stack:
        bag = Bag(path, parts, stack)
        topics, track = _image_topics(bag, wanted), _Track(bag)
        name = path.resolve().name.removesuffix(".zstd").removesuffix(".active")
        for index, message in enumerate(bag.messages(topics)):
            time_s = (message.recorded_ns - bag.start_ns) / 1e9
            try:
                image = bag.parse(message)
            except InputError as error:
                yield BadFrame(str(path), str(error), index, time_s)
                continue
            stamp = stamp_of(image, message.recorded_ns / 1e9)
            frame = partial(
                Frame,
                str(path),
                f"{Path(name).stem}_{index:06d}",
                index=index,
                time_s=time_s,
                position=track.at(stamp),
                taken=unix_time(stamp),
            )
            yield partial(_decoded, frame, image, wanted, BadFrame(str(path), "", index, time_s))
        yield from (Failure(str(path), fault) for fault in bag.faults())


def _decoded(
    frame: partial[Frame], image: Any, wanted: FrameOptions, failure: BadFrame
) -> Frame | Failure:
    try:
        photo, preview = photo_of(image, wanted.at_least, wanted.bit_depth), None
        if wanted.previews and photo.rgb.shape[1] < (size := preview_size(photo.size))[0]:
            preview = photo_of(image, size, wanted.bit_depth).rgb
        return frame(photo, preview=preview)
    except InputError as error:
        return replace(failure, error=str(error))


def _image_topics(bag: Bag, wanted: FrameOptions) -> list[Topic]:
    images = [topic for topic in bag.counts if topic.type in _IMAGES]
    if not (names := sorted({topic.name for topic in images})):
        if faults := bag.faults():
            raise InputError(f"no image can be read: {'; '.join(faults)}")
        raise InputError("the bag has no Image or CompressedImage messages")
    named = wanted.topic or (wanted.usual_topic if wanted.usual_topic in names else None)
    chosen = [name for name in names if not named or name.strip("/") == named.strip("/ ")]
    if len(chosen) != 1:
        cause = f"no images on {named}" if named else "several image topics"
        raise InputError(
            f"the bag has {cause}. Give --topic (or image_topic), one of: {', '.join(names)}"
        )
    return [topic for topic in images if topic.name in chosen]


class _Track:
    """Positions are read first, since the fix nearest to a frame is often recorded after it."""

    def __init__(self, bag: Bag) -> None:
        self._tracker = tracker = PositionTracker()
        fixes, poses = [], []
        for kind, stamp, message in _position_messages(bag):
            if kind == _ODOMETRY:
                place = message.pose.pose.position
                poses.append((stamp, partial(tracker.odometry, place.x, place.y, stamp)))
            elif message.status.status >= 0:
                fix = message.latitude, message.longitude, stamp, fix_error_m(message)
                fixes.append((stamp, partial(tracker.fix, *fix)))
        self._feeds = [deque(sorted(feed, key=lambda entry: entry[0])) for feed in (fixes, poses)]

    def at(self, stamp_s: float) -> Position | None:
        """Asked in order of time, as the tracker remembers only what is recent."""
        for waiting in self._feeds:
            while waiting:
                stamp, feed = waiting[0]
                feed()
                if stamp > stamp_s:
                    break  # The first one after the frame may be the nearest.
                waiting.popleft()
        return self._tracker.at(stamp_s)


def _position_messages(bag: Bag) -> Iterator[tuple[str, float, Any]]:
    """From the busiest topic of each kind: two odometries do not share an origin."""
    by_count = (topic for topic, _ in reversed(bag.counts.most_common()))
    if busiest := {topic.type: topic for topic in by_count if topic.type in (_FIX, _ODOMETRY)}:
        for message in bag.messages(list(busiest.values())):
            with suppress(InputError):  # Its neighbours stand in for a damaged fix.
                parsed = bag.parse(message)
                yield message.topic.type, stamp_of(parsed, message.recorded_ns / 1e9), parsed
