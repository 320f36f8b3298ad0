"""Which model a robot runs, and whether it is on. A remote change outlasts a restart."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path
from typing import Literal

import numpy as np

from kanedge.errors import InputError, KanedgeError
from kanedge.files import write_whole
from kanedge.fleet.messages import State
from kanedge.fleet.rollout.archive import check_suits_a_robot
from kanedge.io.writers import printable
from kanedge.loading import load_for_images
from kanedge.runtime.spec import Record
from kanedge.tasks.images.predictor import ImagePredictor

_HISTORY = 4
_LOG_BYTES = 1_000_000


class Choices(Record):
    """What was chosen by remote control, as `choices.json` has it."""

    format: Literal[1] = 1
    configured: str
    """The model in the robot's own settings. Changing that sets the others aside."""
    models: tuple[str, ...] = ()
    """The last is the one to run. A rollback goes to the one before, and at last to its own."""
    enabled: bool | None = None
    request: str = ""
    """The id of the last change, so that one repeated across a restart is made once."""


class Controls:
    def __init__(
        self, folder: Path, model: str, threads: int | None, enabled: bool, remote: bool
    ) -> None:
        self.folder, self._threads, self._remote = folder, threads, remote
        self._lock = threading.RLock()
        self.error: str | None = None
        self.activity: str | None = None
        self.on_change: Callable[[], None] = lambda: None
        self.choices = self._read(model)
        self.model, self.model_name = self._first_model()
        # With remote control off, nobody in the office could switch it on again.
        self.enabled = (
            self.choices.enabled if remote and self.choices.enabled is not None else enabled
        )
        if self.enabled != enabled:
            self.log(f"Switched {'on' if self.enabled else 'off'}, as remote control left it")

    @property
    def state(self) -> State:
        return State(
            enabled=self.enabled,
            model=self.model.label,
            error=self.error,
            remote_control=self._remote,
            activity=self.activity,
        )

    def _read(self, model: str) -> Choices:
        path = self.folder / "choices.json"
        try:
            stored = Choices.checked(str(path), path.read_bytes())
        except FileNotFoundError:
            return Choices(configured=model)
        except (InputError, OSError) as error:
            self.refuse(f"remote changes are lost: {error}")
            return Choices(configured=model)
        if model in (stored.configured, *stored.models[-1:]):
            return stored
        if stored.models:
            self.log(f"Running {model}, and not what was deployed in place of {stored.configured}")
        return Choices(configured=model, enabled=stored.enabled)

    def _first_model(self) -> tuple[ImagePredictor, str]:
        for name in reversed(self.choices.models):
            try:
                model = self._load(name)
            except (KanedgeError, OSError) as error:
                self.refuse(f"went back to an earlier model: {error}")
                continue
            self.log(f"Running {model.label}, as remote control chose")
            return model, name
        return self._load(self.choices.configured), self.choices.configured

    def _load(self, name: str) -> ImagePredictor:
        """Loading checks a bundle's files, and runs its self-check. Then it meets a frame."""
        model = load_for_images(name, self._threads)
        check_suits_a_robot(model.spec, name)
        model.predict(np.full((64, 64, 3), (60, 140, 50), np.uint8))
        return model

    def log(self, text: str, level: int = logging.INFO) -> None:
        """To the process's log, and to `changes.log`."""
        logging.getLogger("kanedge").log(level, "%s", text := printable(text))
        path = self.folder / "changes.log"
        with suppress(OSError):  # A full disk has a warning of its own.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.exists() and path.stat().st_size > _LOG_BYTES:
                path.replace(path.with_suffix(".log.1"))
            with path.open("a", encoding="utf-8") as file:
                print(f"{datetime.now(timezone.utc):%Y-%m-%dT%H:%M:%SZ} {text}", file=file)

    def refuse(self, cause: str) -> None:
        self.error = printable(cause)[:1000]
        self.log(f"Remote control: {self.error}", logging.WARNING)
        self.on_change()

    def show_activity(self, activity: str | None) -> None:
        if activity != self.activity:
            self.activity = activity
            self.on_change()

    def _remember(self, **changes: object) -> None:
        choices = self.choices.model_copy(update=changes)
        write_whole(self.folder / "choices.json", choices.model_dump_json(indent=2).encode())
        self.choices = choices

    def switch(self, enabled: bool, remote: bool = False) -> None:
        """A local switch acts whatever the disk does, and ends a remote one's hold."""
        if remote:
            self._remember(enabled=enabled)
            self.log(f"Remote control: switched {'on' if enabled else 'off'}")
        elif self.choices.enabled is not None:
            with suppress(OSError):
                self._remember(enabled=None)
        self.enabled, self.error = enabled, None
        self.on_change()

    def _run(self, name: str, verb: str = "", **remembered: object) -> None:
        """The old model works on while the new one loads, and stays if anything fails."""
        with self._lock:
            model, old = self._load(name), self.model.label
            if remembered:
                self._remember(**remembered)
                self.log(f"Remote control: {verb} from {old} to {model.label}")
            self.model, self.model_name, self.error = model, name, None
        self.on_change()

    def swap_model(self, name: str) -> None:
        """Until the next restart."""
        self._run(name)

    def _up_to_the_running(self) -> tuple[str, ...]:
        """Less any that failed at the start."""
        models = self.choices.models
        if self.model_name in models:
            return models[: models.index(self.model_name) + 1]
        return () if self.model_name == self.choices.configured else (*models, self.model_name)

    def choose_model(self, name: str, request: str = "") -> None:
        earlier = [model for model in self._up_to_the_running() if model != name]
        self._run(name, "changed", models=(*earlier, name)[-_HISTORY:], request=request)

    def roll_back(self, request: str) -> None:
        if not (models := self._up_to_the_running()):
            raise InputError(f"there is no earlier model: it runs its own, {self.model.label}")
        name = (self.choices.configured, *models)[-2]
        self._run(name, "rolled back", models=models[:-1], request=request)
