"""A robot's whole job, but for its frames' transport. Nothing about the disk or link stops it."""

import queue
import threading
import time
from collections import deque
from dataclasses import dataclass

from kanedge.errors import InputError, KanedgeError
from kanedge.fleet.messages import Control
from kanedge.fleet.recorder import Recorder, RecorderSettings
from kanedge.fleet.uplink import Values
from kanedge.io.frames import Frame
from kanedge.io.queue import DISK_FAULTS, Item
from kanedge.loading import load_for_images
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result

OK, WARN, ERROR = 0, 1, 2
_RECENT_SECONDS = 5
_MOST_UNSTORED = 1000


@dataclass(frozen=True)
class Settings(RecorderSettings):
    model: str = "leaf"
    threads: int = 0
    remote_control: bool = False


@dataclass(frozen=True)
class Health:
    level: int
    summary: str
    values: Values


class Inspector:
    def __init__(self, settings: Settings) -> None:
        self._threads = settings.threads or None
        self.model, self.model_name = self._load(settings.model), settings.model
        self._enabled, self._frames, self._bad_frames, self._lost = True, 0, 0, 0
        self._recent: deque[tuple[float, float]] = deque(maxlen=300)
        self._last_bad: tuple[float, str] | None = None
        self._disk_fault: str | None = None
        self._has_position = False
        self._unstored: queue.Queue[list[Item] | None] = queue.Queue(_MOST_UNSTORED)
        self._recorder = Recorder(
            settings, self._counters, self._obey if settings.remote_control else None
        )
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        self._tell()

    def _load(self, name: str) -> ImagePredictor:
        model = load_for_images(name, self._threads)
        if model.spec.needs_box:
            raise InputError(f"{name} needs a box on each frame, which a robot cannot give")
        return model

    def _tell(self, error: str | None = None) -> None:
        if link := self._recorder.uplink:
            link.set_state(Control(enabled=self._enabled, model=self.model.label, error=error))

    @property
    def enabled(self) -> bool:
        """Whoever feeds frames in holds them back while this is off."""
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = value
        self._tell()

    def swap_model(self, name: str) -> None:
        """The old model works on while the new one loads, and stays if that fails."""
        self.model, self.model_name = self._load(name), name
        self._tell()

    def _obey(self, request: Control) -> None:
        try:
            if request.model is not None:
                self.swap_model(request.model)
            self.enabled = self._enabled if request.enabled is None else request.enabled
        except (KanedgeError, OSError, ValueError) as error:
            self._tell(str(error))

    def inspect(self, frame: Frame) -> Result:
        model, start = self.model, time.monotonic()
        result = model.predict_photo(frame.photo)
        if items := self._recorder.items(frame, result, model.label):
            try:
                # A file waits for a slow disk, and a camera must not.
                self._unstored.put(items, block=not frame.live)
            except queue.Full:
                self._lost += 1
        self._frames += 1
        self._has_position = frame.position is not None
        self._recent.append((start, time.monotonic() - start))
        return result

    def _write(self) -> None:
        while (items := self._unstored.get()) is not None:
            try:
                self._recorder.store(items)
                self._disk_fault = None
            except DISK_FAULTS as error:
                self._disk_fault = str(error)
                self._lost += 1

    def count_bad_frame(self, cause: str) -> None:
        self._bad_frames += 1
        self._last_bad = time.monotonic(), cause

    def _counters(self) -> Values:
        now = time.monotonic()
        recent = [pair for pair in self._recent.copy() if now - pair[0] < _RECENT_SECONDS]
        span = recent[-1][0] - recent[0][0] if recent else 0
        return {
            "model": self.model.label,
            "backend": self.model.backend.name,
            "stepped_down": bool(self.model.backend.fallback_reasons),
            "enabled": self._enabled,
            "frames": self._frames,
            "has_position": self._has_position,
            "bad_frames": self._bad_frames,
            "not_recorded": self._lost,
            "fps": round((len(recent) - 1) / span, 1) if span else 0.0,
            "inspect_ms": round(1000 * sum(s for _, s in recent) / max(1, len(recent)), 1),
        }

    def health(self) -> Health:
        values, link = self._counters() | self._recorder.values(), self._recorder.uplink
        findings = []
        if fault := self._disk_fault or (link and link.disk_fault):
            findings.append((ERROR, f"results cannot be recorded: {fault}"))
        if link and link.connection.fault:
            findings.append((WARN, f"{link.connection.fault}; results wait in the outbox"))
        if values.get("shed_results") and values.get("unsent"):
            findings.append((WARN, "the outbox reached its limit, and dropped its oldest results"))
        if self._last_bad and time.monotonic() - self._last_bad[0] < _RECENT_SECONDS:
            findings.append((WARN, f"dropped a frame: {self._last_bad[1]}"))
        for reason in (backend := self.model.backend).fallback_reasons:
            findings.append((WARN, f"stepped down to {backend.name}: {reason}"))
        if not self._enabled:
            findings.append((OK, "switched off"))
        elif not values["inspect_ms"]:
            findings.append((WARN, "no frames are arriving"))
        elif not self._has_position:
            findings.append((OK, "inspecting with no position, so results will not be on a map"))
        summary = "; ".join(text for _, text in findings) or "inspecting"
        return Health(max((level for level, _ in findings), default=OK), summary, values)

    def close(self) -> None:
        self._unstored.put(None)
        self._writer.join()
        self._recorder.close()
