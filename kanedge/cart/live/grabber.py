"""A frame grabber's frames. It is opened again whenever it stops."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

from kanedge.cart.live.frames import MAX_SIDE, RawFrame
from kanedge.cart.live.session import LiveSession
from kanedge.errors import InputError
from kanedge.io import video
from kanedge.io.frames import Frame
from kanedge.web.server import log_unexpected

_USUAL_SCREEN = (1920, 1080)


class Grabber:
    """`source` is a camera, a stream, or a video file, which is replayed at its own pace."""

    def __init__(self, source: str, session: LiveSession) -> None:
        # No message names the source: a URL may hold a password, and a file a patient's name.
        if not (video.is_live(source) or Path(source).is_file()):
            raise InputError("--video takes a camera's number, a stream's URL or a video file")
        self._source, self._session, self._stop = source, session, threading.Event()
        self._thread = threading.Thread(target=self._grab, daemon=True)
        self._thread.start()

    def _replay(self) -> Iterator[Frame]:
        start = time.monotonic()
        for frame in video.file_frames(Path(self._source)):
            self._stop.wait(start + (frame.time_s or 0) - time.monotonic())
            yield frame

    def _grab(self) -> None:
        while not self._stop.is_set():
            live = video.is_live(self._source)
            try:
                for frame in (
                    video.live_frames(self._source, _USUAL_SCREEN) if live else self._replay()
                ):
                    if self._stop.is_set():
                        return
                    if max(frame.photo.size) > MAX_SIDE:
                        raise InputError(f"its frames are over {MAX_SIDE} pixels a side")
                    self._session.offer(RawFrame(frame.photo.rgb, self))
                self._stop.wait(1 / 30)
            except InputError as error:
                self._session.lose(f"no video: {error}")
                self._stop.wait(1)
            except Exception as error:  # A driver's fault must not end the video for good.
                log_unexpected(error)
                self._session.lose("no video: the source has failed")
                self._stop.wait(1)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
