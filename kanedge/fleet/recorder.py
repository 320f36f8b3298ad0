"""Results as messages in the outbox, and the link that sends them."""

import io
import logging
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime, timezone
from pathlib import Path

from PIL import Image

from kanedge.errors import InputError
from kanedge.fleet import hard_frames
from kanedge.fleet.broker import broker_at
from kanedge.fleet.doubt import doubt, may_be_scan
from kanedge.fleet.messages import MaskMessage, Message, PictureMessage, Severity, Values
from kanedge.fleet.outbox import DEFAULT_MB, RESULT_KINDS, Kind, Outbox, default_folder
from kanedge.fleet.pictures import PicturePicker, small_picture
from kanedge.fleet.thinning import FrameThinner
from kanedge.fleet.topics import DEFAULT_PREFIX, robot_name
from kanedge.fleet.uplink import Uplink
from kanedge.io.frames import Frame
from kanedge.io.queue import DISK_FAULTS, UNADDRESSED, DiskFull, Item
from kanedge.progress import say
from kanedge.tasks.images.overlay import palette
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result

_WARNING_SECONDS = 60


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
    pictures: bool = True
    keep_frames: int = hard_frames.DEFAULT_COUNT

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type in (int, float) and not 0 <= getattr(self, field.name) < 1e9:
                raise InputError(f"{field.name} must be a number from 0 up")
        if self.outbox_mb < 0.1:
            raise InputError("outbox_mb must be at least 0.1")
        if self.keep_frames > hard_frames.MOST:
            raise InputError(f"keep_frames must be at most {hard_frames.MOST}")

    @property
    def folder(self) -> Path:
        """The outbox's, which also holds doubtful frames and deployed models."""
        return Path(self.outbox_dir).expanduser() if self.outbox_dir else default_folder()


def _compact_png(result: Result) -> bytes:
    image, file = Image.fromarray(result.network_mask), io.BytesIO()
    image.putpalette(palette(result.spec))
    image.save(file, "PNG")
    return file.getvalue()


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def _severity(frame: Frame, result: Result, robot: str, model: str, camera: str) -> Severity:
    by_class = {name[:128]: round(part, 4) for name, part in result.severity_by_class.items()}
    return Severity(
        id=uuid.uuid4().hex,
        robot=robot,
        time=datetime.fromtimestamp(frame.taken or time.time(), timezone.utc),
        position=frame.position,
        model=_text(model, 128),
        source=_text(frame.source, 4096),
        frame=frame.index,
        width=result.size[0],
        height=result.size[1],
        severity_pct=_rounded(result.severity_pct),
        basis=result.basis,
        grade=result.grade,
        lesion_count=result.lesion_count,
        reason=result.reason,
        quality=result.quality,
        camera=camera or None,
        leaf_pct=_rounded(result.leaf_pct),
        severity_by_class=by_class or None,
        leaf_cm2=_rounded(result.leaf_cm2),
        lesion_cm2=_rounded(result.lesion_cm2),
        grade_limits=result.spec.grade_limits if result.grade else None,
    )


class Recorder:
    def __init__(self, settings: RecorderSettings, start: bool = True) -> None:
        """Without `start`, the caller starts the uplink."""
        s = self._settings = settings
        self.robot, self.recorded = robot_name(s.robot_id), 0
        self._thinners: dict[str, FrameThinner] = defaultdict(
            lambda: FrameThinner(s.every_m, s.every_s)
        )
        self._pickers: dict[str, PicturePicker] = defaultdict(PicturePicker)
        self.outbox = Outbox(s.folder, s.outbox_mb)
        self.destination, self.uplink = UNADDRESSED, None
        self._dropped: Counter[str] = Counter()
        self._warning_due = 0.0
        if s.mqtt_url:
            broker = broker_at(s.mqtt_url, s.mqtt_prefix, s.mqtt_ca_file, s.mqtt_password_file)
            self.destination = broker.destination
            self.uplink = Uplink(broker, self.robot, self.outbox, s.budget_mb_per_hour)
            if start:
                self.uplink.start(self.values)
        self.hard_frames = hard_frames.HardFrames(s.folder, s.keep_frames)

    def items(self, frame: Frame, result: Result, model: str, camera: str = "") -> list[Item]:
        """The messages for this frame: none, if it is a live one that is thinned out."""
        patients = bool(frame.alias) or result.spec.sees_patients
        if patients:  # A scan's name, date and mask stay on this machine.
            frame = replace(frame, source=frame.alias or "scan", taken=None, position=None)
        usable = result.severity_pct is not None and not result.quality
        thinner = self._thinners[camera]
        if frame.live and not thinner.keeps(time.monotonic(), frame.position, usable):
            return []
        severity = _severity(frame, result, self.robot, model, camera)
        messages: dict[Kind, Message] = {Kind.severity: severity}
        if self._settings.masks and not patients and result.network_mask.any():
            messages[Kind.mask] = MaskMessage(id=severity.id, png=_compact_png(result))
        if not may_be_scan(frame, result):
            unsure = doubt(result)
            self.hard_frames.offer(frame, unsure, severity.model, camera)
            if self._settings.pictures and (why := self._pickers[camera].why(result, unsure)):
                jpeg = small_picture(frame, result)
                messages[Kind.picture] = PictureMessage(id=severity.id, why=why, jpeg=jpeg)
        return [Item(self.robot, severity.id, kind, m.encoded()) for kind, m in messages.items()]

    def store(self, items: list[Item]) -> None:
        """They are on disk when this returns."""
        if not items:
            return
        self._dropped += (dropped := self.outbox.put(self.destination, items))
        self.recorded += sum(item.kind in RESULT_KINDS for item in items)
        if dropped and time.monotonic() >= self._warning_due:
            self._warning_due = time.monotonic() + _WARNING_SECONDS
            logging.getLogger("kanedge").warning("%s", self.loss())
        if self.uplink:
            self.uplink.connection.wake()

    def loss(self) -> str | None:
        """What this process has had to drop."""
        counts = ", ".join(f"{count} {what}" for what, count in sorted(self._dropped.items()))
        full = "the outbox is at its limit, and has dropped what no collector had stored"
        return f"{full}: {counts}" if counts else None

    def receipt_advice(self) -> str:
        robots = (self.uplink and self.uplink.unanswered) or [self.robot]
        names = " and ".join(f"'{robot}'" for robot in robots)
        return (
            f"Check that the broker lets this user publish as {names}, "
            "and that the collector is up to date and can store them."
        )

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
            stall = "the budget is spent" if self.uplink.over_budget else "sending has stalled"
            cause = self.uplink.connection.fault or stall
            left.append(f"{backlog.unsent} messages wait in the outbox for the next run: {cause}")
        if backlog.awaiting_receipt and self.uplink.has_collector:
            left.append(
                f"{backlog.awaiting_receipt} messages got no receipt from the collector, and stay "
                f"in the outbox. {self.receipt_advice()}"
            )
        elif backlog.awaiting_receipt:  # No fault, where a subscriber is all that is wanted.
            count = backlog.awaiting_receipt
            say(f"No collector is running, so {count} sent messages stay in the outbox.")
        return "\n".join(filter(None, (*left, self.loss()))) or None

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
        self.hard_frames.close()
        self.outbox.close()


def _text(name: str, most: int) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return name.encode(errors="replace").decode()[-most:]
