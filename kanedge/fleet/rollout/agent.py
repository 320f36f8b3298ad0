"""A robot's side of remote control. It works on a thread of its own, so results keep flowing."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

from kanedge.errors import InputError
from kanedge.fleet.hard_frames import HardFrames
from kanedge.fleet.messages import Control, Reply, Request
from kanedge.fleet.rollout.archive import Uploads
from kanedge.fleet.rollout.controls import Controls
from kanedge.io.writers import printable
from kanedge.redact import redact

_IDLE_SECONDS = 60
_CHANGES = "activate", "rollback"


class Agent:
    def __init__(
        self, controls: Controls, frames: HardFrames, reply: Callable[[Reply], None]
    ) -> None:
        self._controls, self._frames, self._reply = controls, frames, reply
        self._uploads = Uploads(controls.folder)
        self._waiting: queue.Queue[Control | Request | None] = queue.Queue(64)
        self._unanswered: set[str] = set()
        self._last_change = Reply(id="none")
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def submit(self, message: Control | Request) -> None:
        """What finds the queue full is dropped, and its sender asks again."""
        if isinstance(message, Request) and message.id in self._unanswered:
            self._reply(Reply(id=message.id, working=True))
        elif not self._waiting.full():
            self._unanswered.update([message.id] if isinstance(message, Request) else [])
            self._waiting.put(message)

    def _work(self) -> None:
        while True:
            try:
                message = self._waiting.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                self._controls.show_activity(None)  # The sender of an upload has gone.
                continue
            if message is None:
                return
            if isinstance(message, Request):
                self._reply(self._answer(message))
                self._unanswered.discard(message.id)
            else:
                self._obey(message)

    def _obey(self, control: Control) -> None:
        try:
            if control.model is not None:
                self._controls.choose_model(control.model)
            if control.enabled is not None:
                self._controls.switch(control.enabled, remote=True)
        except Exception as error:  # Whatever a model's file holds, the robot goes on.
            self._controls.refuse(redact(str(error)))

    def _answer(self, request: Request) -> Reply:
        if request.id == self._last_change.id:
            return self._last_change
        try:
            reply = self._do(request)
        except Exception as error:
            reply = Reply(id=request.id, error=printable(redact(str(error))))
            self._controls.activity = None
            self._controls.refuse(f"{request.action} failed: {reply.error}")
        if request.action in _CHANGES:
            choices = self._controls.choices
            with suppress(OSError):
                self._uploads.keep_only(
                    (*choices.models, choices.configured, self._controls.model_name)
                )
            self._controls.show_activity(None)
            reply = self._last_change = reply.model_copy(
                update={"model": self._controls.model.label}
            )
        return reply

    def _do(self, request: Request) -> Reply:
        controls, id = self._controls, request.id
        if request.action == "list":
            return Reply(id=id, frames=tuple(self._frames.names()))
        if request.action == "fetch":
            return Reply(id=id, jpeg=self._frames.fetch(request.name))
        if id == controls.choices.request:
            return Reply(id=id)
        if request.action == "rollback":
            controls.show_activity("rolling back")
            controls.roll_back(id)
            return Reply(id=id)
        if not request.digest:
            raise InputError("the request has no digest")
        if str(self._uploads.path(request.digest, request.name)) == controls.model_name:
            return Reply(id=id, model=controls.model.label)
        if request.action == "upload":
            controls.show_activity("receiving a model")
            return Reply(
                id=id, received=self._uploads.add(request.digest, request.offset, request.data)
            )
        controls.show_activity("testing a model")
        controls.choose_model(str(self._uploads.unpack(request.digest, request.name)), id)
        return Reply(id=id)

    def close(self) -> None:
        """A model that is still loading is not waited for: it takes effect whole, or not at all."""
        with suppress(queue.Full):
            self._waiting.put_nowait(None)
        self._thread.join(timeout=2)
