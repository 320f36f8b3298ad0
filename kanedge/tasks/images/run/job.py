"""What `kanedge run` does with a model of images: frames in, and readings, files and MQTT out."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from kanedge.io.frames import Failure, Frame, Wanted
from kanedge.io.sources import Sources
from kanedge.progress import say
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.run.outputs import OutputFolder
from kanedge.tasks.images.run.readings import readings
from kanedge.tasks.images.run.writers import Writer
from kanedge.tasks.prompted.prompting import Prompter

if TYPE_CHECKING:
    from kanedge.fleet.recorder import RecorderSettings


@dataclass(frozen=True)
class Job:
    sources: Sources
    prompter: Prompter
    out: Path | None = None
    overlays: bool = True
    bit_depth: int | None = None
    topic: str | None = None
    most: int | None = None
    link: RecorderSettings | None = None
    breast_words: tuple[str, ...] = ()

    def run(self, writer: Callable[[], Writer]) -> list[Failure]:
        """`writer` is called once all is set up, so that a refusal follows no heading."""
        cv2.setNumThreads(1)  # Frames already go side by side.
        model, failures = self.prompter.model, []
        folder = OutputFolder(self.out, self.overlays) if self.out else None
        previews = bool(folder and self.overlays)
        wanted = Wanted(
            model.spec.decode_size,
            self.bit_depth,
            previews,
            self.topic,
            breast_words=self.breast_words,
        )
        with ExitStack() as stack:
            inspect: Callable[[Frame], Result] = self.prompter
            recorder = None
            if self.link:
                from kanedge.fleet.recorder import Recorder

                recorder = stack.enter_context(closing(Recorder(self.link)))
                inspect = partial(recorder.inspect, model, predict=self.prompter)
            frames = stack.enter_context(closing(self.sources.frames(wanted)))
            screened = map(self.prompter.screened, islice(frames, self.most))
            items = readings(
                inspect,
                screened,
                folder,
                "finder" if self.prompter.finder else "operator",
                # A camera's delay would grow by each frame in hand, and a full-size one is large.
                together=bool(folder and wanted.at_least and not self.sources.is_live),
            )
            write = writer()
            for item in stack.enter_context(closing(items)):
                if isinstance(item, Failure):
                    failures.append(item)
                write(item)
            if recorder and (left := recorder.finish()):
                say(left)
        return failures
