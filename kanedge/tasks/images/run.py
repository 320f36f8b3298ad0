"""`kanedge run` for a model of images: frames in, and readings, files and MQTT out."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice

import cv2

from kanedge.errors import Failure
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.outputs import OutputFolder
from kanedge.io.prefetch import read_ahead, side_by_side
from kanedge.io.sources import Sources
from kanedge.progress import say
from kanedge.tasks.images.outputs import result_files
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.readings import Readings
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
    """The network works on the next frame while this one is measured and written."""
    cv2.setNumThreads(1)  # Frames already go side by side.
    folder, failures = OutputFolder(request.out) if request.out else None, []
    wanted = FrameOptions(
        model.spec.decode_size,
        request.bit_depth,
        bool(folder and request.overlay),
        request.topic,
        breast_words=request.breast_words,
    )
    # A camera's delay would grow by each frame in hand, and a full-size one is large.
    together = bool(folder and wanted.at_least and not sources.is_live)

    def encoded(
        item: tuple[Frame, Result] | Failure,
    ) -> tuple[Frame, Result, dict[str, bytes]] | Failure:
        if isinstance(item, Failure):
            return item
        return *item, result_files(*item, request.overlay) if folder else {}

    with ExitStack() as stack:
        recorder = None
        if request.link:
            from kanedge.fleet.recorder import Recorder

            recorder = stack.enter_context(closing(Recorder(request.link)))
            predict = partial(recorder.inspect, model, predict=predict)
        write = layout.writer(
            request.form, sys.stdout
        )  # Last, so that no refusal follows a heading.
        frames = stack.enter_context(closing(sources.frames(wanted)))
        usable = map(screened, islice(frames, request.max_frames))
        results = (f if isinstance(f, Failure) else (f, predict(f)) for f in usable)
        ahead = stack.enter_context(closing(read_ahead(results, depth=1)))
        for item in stack.enter_context(closing(side_by_side(encoded, ahead, together))):
            if isinstance(item, Failure):
                failures.append(item.error)
                write(item)
                continue
            frame, result, contents = item  # Files are named here, so that they are named in order.
            write(
                layout.reading(frame, result, folder.create(frame.stem, contents) if folder else {})
            )
        if recorder and (left := recorder.finish()):
            say(left)
    return Failures(len(failures), failures[-1] if failures and not sources.has_dicom else None)


def run(request: RunRequest) -> Failures:
    sources = Sources(request.sources)
    model, layout = request.load(sources.brief), Readings(request.per_leaf, sources.has_dicom)
    return run_frames(request, sources, model, lambda f: model.predict_photo(f.photo), layout)
