"""Results as messages in the outbox, and the link that sends them."""

import io
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime, timezone
from pathlib import Path

from PIL import Image

from kanedge.errors import InputError
from kanedge.fleet.broker import broker_at
from kanedge.fleet.messages import Control, MaskMessage, Severity
from kanedge.fleet.outbox import DEFAULT_MB, Kind, Outbox
from kanedge.fleet.thinning import FrameThinner
from kanedge.fleet.topics import DEFAULT_PREFIX, robot_name
from kanedge.fleet.uplink import Uplink, Values
from kanedge.io.frames import Frame
from kanedge.io.queue import DISK_FAULTS, UNADDRESSED, DiskFull, Item
from kanedge.tasks.images.overlay import palette
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result


@dataclass(frozen=True)
class RecorderSettings:
    """An empty string or 0 means not set."""

    robot_id: str = ""
    mqtt_url: str = ""
    mqtt_prefix: str = DEFAULT_PREFIX
    mqtt_ca_file: str = ""
    mqtt_password_file: str = ""
    outbox_dir: str = ""
    outbox_mb: float = DEFAULT_MB
    budget_mb_per_hour: float = 0.0
    every_m: float = 0.5
    every_s: float = 1.0
    masks: bool = True

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type in (int, float) and not 0 <= getattr(self, field.name) < 1e9:
                raise InputError(f"{field.name} must be a number from 0 up")
        if self.outbox_mb < 0.1:
            raise InputError("outbox_mb must be at least 0.1")


def _compact_png(result: Result) -> bytes:
    image, file = Image.fromarray(result.network_mask), io.BytesIO()
    image.putpalette(palette(result.spec))
    image.save(file, "PNG")
    return file.getvalue()


class Recorder:
    def __init__(
        self,
        settings: RecorderSettings,
        stats: Callable[[], Values] = dict,
        control: Callable[[Control], None] | None = None,
    ) -> None:
        s, self._masks = settings, settings.masks
        self.robot, self.recorded = robot_name(s.robot_id), 0
        self._thinning = FrameThinner(s.every_m, s.every_s)
        self.outbox = Outbox(Path(s.outbox_dir).expanduser() if s.outbox_dir else None, s.outbox_mb)
        self.destination, self.uplink = UNADDRESSED, None
        self._shed_before: int | None = None
        if s.mqtt_url:
            broker = broker_at(s.mqtt_url, s.mqtt_prefix, s.mqtt_ca_file, s.mqtt_password_file)
            self.destination = broker.destination
            self.uplink = Uplink(
                broker,
                self.robot,
                self.outbox,
                s.budget_mb_per_hour,
                lambda: self.values() | stats(),
                control,
            )

    def items(self, frame: Frame, result: Result, model: str) -> list[Item]:
        """The messages for this frame: none, if it is a live one that is thinned out."""
        patients = bool(frame.alias) or result.spec.sees_patients
        if patients:  # A scan's name, date and mask stay on this machine.
            frame = replace(frame, source=frame.alias or "scan", taken=None, position=None)
        usable = result.severity_pct is not None and not result.quality
        if frame.live and not self._thinning.keeps(time.monotonic(), frame.position, usable):
            return []
        message = Severity(
            id=uuid.uuid4().hex,
            robot=self.robot,
            time=datetime.fromtimestamp(frame.taken or time.time(), timezone.utc),
            position=frame.position,
            model=_text(model, 128),
            source=_text(frame.source, 4096),
            frame=frame.index,
            width=result.size[0],
            height=result.size[1],
            severity_pct=None if result.severity_pct is None else round(result.severity_pct, 4),
            basis=result.basis,
            grade=result.grade,
            lesion_count=result.lesion_count,
            reason=result.reason,
            quality=result.quality,
        )
        items = [Item(self.robot, message.id, Kind.severity, message.encoded())]
        if self._masks and not patients and result.network_mask.any():
            mask = MaskMessage(id=message.id, png=_compact_png(result))
            items.append(Item(self.robot, message.id, Kind.mask, mask.encoded()))
        return items

    def store(self, items: list[Item]) -> None:
        """They are on disk when this returns."""
        if items:
            if self._shed_before is None:
                self._shed_before = self.outbox.shed()["results"]
            self.outbox.put(self.destination, items)
            self.recorded += sum(item.kind is not Kind.mask for item in items)
            if self.uplink:
                self.uplink.connection.wake()

    def store_patiently(self, items: list[Item]) -> None:
        """On a full disk, first send the backlog, which may make room."""
        try:
            self.store(items)
        except DiskFull:
            if self.uplink:
                self.uplink.drain()
            self.store(items)

    def inspect(
        self, model: ImagePredictor, frame: Frame, predict: Callable[[Frame], Result] | None = None
    ) -> Result:
        result = predict(frame) if predict else model.predict_photo(frame.photo)
        self.store_patiently(self.items(frame, result, model.label))
        return result

    def finish(self) -> str | None:
        """Send what can be sent. Says what is left, if anything."""
        if not self.uplink:
            return None
        self.uplink.drain()
        backlog, left = self.outbox.backlog(self.destination), []
        if backlog.unsent:
            stall = "sending has stalled"
            if self.uplink.lacks_echo:
                stall = f"check that the broker lets '{self.robot}' write and read its signal topic"
            cause = self.uplink.connection.fault or stall
            left.append(f"{backlog.unsent} messages wait in the outbox for the next run: {cause}")
        elif backlog.awaiting_receipt and self.uplink.has_collector:
            left.append(
                f"{backlog.awaiting_receipt} messages got no receipt from the collector, and stay "
                f"in the outbox. Check that the broker lets '{self.robot}' publish."
            )
        before = self._shed_before
        if before is not None and (shed := self.outbox.shed()["results"] - before):
            left.append(f"{shed} unsent results were dropped, because the outbox is at its limit")
        return "\n".join(left) or None

    def values(self) -> Values:
        values: Values = {"robot": self.robot, "recorded": self.recorded}
        with suppress(*DISK_FAULTS):
            backlog = self.outbox.backlog(self.destination)
            values |= {"unsent": backlog.unsent, "awaiting_receipt": backlog.awaiting_receipt}
            values["outbox_mb"] = round(backlog.megabytes, 2)
            values |= {f"shed_{what}": count for what, count in self.outbox.shed().items()}
        if link := self.uplink:
            values |= {
                "connected": link.connection.up,
                "collector": link.has_collector,
                "sent": link.sent,
            }
            values["malformed_messages"] = link.malformed + link.connection.dropped
        return values

    def close(self) -> None:
        if self.uplink:
            self.uplink.close()
        self.outbox.close()


def _text(name: str, most: int) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return name.encode(errors="replace").decode()[-most:]
