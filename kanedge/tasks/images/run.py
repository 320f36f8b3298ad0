"""`kanedge run` for a model of images: frames in, and readings, files and MQTT out."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from itertools import islice

import cv2

from kanedge.errors import Failure
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.outputs import OutputFolder
from kanedge.io.sources import Sources
from kanedge.progress import say
from kanedge.tasks.images.outputs import result_files
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.readings import Readings
from kanedge.tasks.images.resize import resizer
from kanedge.tasks.images.result import Result
from kanedge.tasks.interface import Failures, RunRequest


def run_frames(
    request: RunRequest,
    sources: Sources,
    model: ImagePredictor,
    predict: Callable[[Frame], Result],
    layout: Readings,
    screened: Callable[[Frame | Failure], Frame | Failure] = lambda frame: frame,
) -> Failures:
    """Frames are predicted and encoded side by side, and then recorded and written in order."""
    cv2.setNumThreads(1)  # Frames already go side by side.
    folder, failures = OutputFolder(request.out) if request.out else None, []
    wanted = FrameOptions(
        model.spec.decode_size,
        request.bit_depth,
        bool(folder and request.overlay),
        request.topic,
        breast_words=request.breast_words,
        resize=resizer(model.spec),
    )
    # --threads limits the network, which then takes one frame at a time.
    turn = threading.Lock() if request.threads else nullcontext()

    def inspected(frame: Frame) -> tuple[Frame, Result, dict[str, bytes]] | Failure:
        if isinstance(failure := screened(frame), Failure):
            return failure
        with turn:
            result = predict(frame)
        return frame, result, result_files(frame, result, request.overlay) if folder else {}

    with ExitStack() as stack:
        recorder = None
        if request.link:
            from kanedge.fleet.recorder import Recorder

            recorder = stack.enter_context(closing(Recorder(request.link)))
        write = layout.writer(request.form, sys.stdout)  # Last, so that no refusal follows it.
        items = stack.enter_context(closing(sources.map(inspected, wanted)))
        for item in islice(items, request.max_frames):
            if isinstance(item, Failure):
                failures.append(item.error)
                write(item)
                continue
            frame, result, contents = item
            if recorder:
                recorder.inspect(model, frame, lambda _, known=result: known)  # type: ignore[misc]
            files = folder.create(frame.stem, contents) if folder else {}
            write(layout.reading(frame, result, files))
        if passed := sources.passed_over.summary(names=not sources.has_dicom):
            say(passed)
        if recorder and (left := recorder.finish()):
            say(left)
    return Failures(len(failures), failures[-1] if failures and not sources.has_dicom else None)


def run(request: RunRequest) -> Failures:
    sources = Sources(request.sources)
    model, layout = request.load(sources.brief), Readings(request.per_leaf, sources.has_dicom)
    return run_frames(request, sources, model, lambda f: model.predict_photo(f.photo), layout)
