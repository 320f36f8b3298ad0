"""A robot's whole job, but for its frames' transport. Nothing about the disk or link stops it."""

import hashlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from kanedge.fleet.messages import Values
from kanedge.fleet.meter import ERROR, OK, WARN, CameraMeter, Finding
from kanedge.fleet.recorder import Recorder, RecorderSettings
from kanedge.fleet.rollout.agent import Agent
from kanedge.fleet.rollout.controls import Controls
from kanedge.fleet.topics import robot_name
from kanedge.io.frames import Frame
from kanedge.io.queue import DISK_FAULTS, Item
from kanedge.io.writers import printable
from kanedge.redact import redact
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.result import Result

__all__ = ["ERROR", "OK", "WARN", "Health", "Inspector", "Settings"]
_MOST_UNSTORED = 1000


@dataclass(frozen=True)
class Settings(RecorderSettings):
    model: str = "leaf"
    threads: int = 0
    remote_control: bool = False
    enabled: bool = True


@dataclass(frozen=True)
class Health:
    level: int
    summary: str
    values: Values

    def warning(self, text: str) -> "Health":
        return Health(max(self.level, WARN), f"{self.summary}; {text}", self.values)


class Inspector:
    """Its cameras share one model, and take turns: `inspect` is for one thread at a time."""

    def __init__(self, settings: Settings, cameras: Sequence[str] = ("",)) -> None:
        s, own = settings, hashlib.sha256(robot_name(settings.robot_id).encode()).hexdigest()[:12]
        folder = s.folder.resolve() / f"models-{own}"
        self.controls = Controls(folder, s.model, s.threads or None, s.enabled, s.remote_control)
        self._meters = {camera: CameraMeter() for camera in cameras}
        self._lost = 0
        self._disk_fault: str | None = None
        self._unstored: queue.Queue[list[Item] | None] = queue.Queue(_MOST_UNSTORED)
        self._recorder, self._agent = Recorder(settings, start=False), None
        if link := self._recorder.uplink:
            if settings.remote_control:
                self._agent = Agent(self.controls, self._recorder.hard_frames, link.reply)
            self.controls.on_change = lambda: link.set_state(self.controls.state)
            self.controls.on_change()
            link.start(self._stats, self._agent.submit if self._agent else None)
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    @property
    def model(self) -> ImagePredictor:
        return self.controls.model

    @property
    def enabled(self) -> bool:
        """Whoever feeds frames in holds them back while this is off."""
        return self.controls.enabled

    def inspect(
        self,
        frame: Frame,
        camera: str = "",
        model: ImagePredictor | None = None,
        measure: Callable[[Result], Result] | None = None,
    ) -> Result:
        """`model` is the one that the frame was read for. `measure` adds to the result."""
        model, start = model or self.model, time.monotonic()
        result = model.predict_photo(frame.photo)
        result = measure(result) if measure else result
        if items := self._recorder.items(frame, result, model.label, camera):
            try:
                # A file waits for a slow disk, and a camera must not.
                self._unstored.put(items, block=not frame.live)
            except queue.Full:
                self._lost += 1
        self._meters[camera].count(start, frame.position is not None)
        return result

    def _write(self) -> None:
        while (items := self._unstored.get()) is not None:
            try:
                self._recorder.store(items)
                self._disk_fault = None
            except DISK_FAULTS as error:
                self._disk_fault = str(error)
                self._lost += 1

    def count_bad_frame(self, cause: str, camera: str = "") -> None:
        self._meters[camera].count_bad(cause)

    def _health(self, findings: list[Finding], values: Values) -> Health:
        findings += [] if self.enabled else [(OK, "switched off")]
        summary = "; ".join(text for _, text in findings) or "inspecting"
        return Health(max((level for level, _ in findings), default=OK), summary, values)

    def camera_health(self, camera: str) -> Health:
        meter = self._meters[camera]
        values = CameraMeter.values(meter) | {"robot": self._recorder.robot}
        return self._health(meter.findings(self.enabled), values)

    def health(self) -> Health:
        model, link, findings = self.model, self._recorder.uplink, []
        values: Values = {
            "model": model.label,
            "backend": model.backend.name,
            "stepped_down": bool(model.backend.fallback_reasons),
            "enabled": self.enabled,
            "not_recorded": self._lost,
        }
        values |= CameraMeter.values(*self._meters.values()) | self._recorder.values()
        if fault := self._disk_fault or (link and link.disk_fault):
            findings.append((ERROR, f"results cannot be recorded: {fault}"))
        elif self._lost:
            findings.append((WARN, f"the disk was too slow or full for {self._lost} results"))
        if link and link.connection.fault:
            findings.append((WARN, f"{link.connection.fault}; results wait in the outbox"))
        if link and link.unanswered:
            findings.append((WARN, f"results get no receipt. {self._recorder.receipt_advice()}"))
        if loss := self._recorder.loss():
            findings.append((WARN, loss))
        if self.controls.error:
            findings.append((WARN, f"remote control: {self.controls.error}"))
        for reason in model.backend.fallback_reasons:
            findings.append((WARN, f"stepped down to {model.backend.name}: {reason}"))
        for camera, meter in self._meters.items():
            start = f"{camera}: " if camera else ""
            findings += [(level, start + text) for level, text in meter.findings(self.enabled)]
        return self._health(findings, values)

    def _stats(self) -> Values:
        health = self.health()
        return health.values | {"summary": printable(redact(health.summary))[:300]}

    def close(self) -> None:
        self._unstored.put(None)
        self._writer.join()
        if self._agent:
            self._agent.close()
        self._recorder.close()
