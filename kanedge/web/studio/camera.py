"""A camera or stream on the server's side, open only while a page watches it."""

import threading
from collections.abc import Generator

from kanedge.errors import InputError
from kanedge.io import video
from kanedge.io.frames import Frame
from kanedge.io.prefetch import read_ahead
from kanedge.redact import redact_argument
from kanedge.web.studio.pictures import jpeg

_IDLE_SECONDS = 5
_SIZE = (1280, 720)


class Camera:
    def __init__(self, source: str) -> None:
        if not video.is_live(source):
            raise InputError(f"{redact_argument(source)} is neither a camera's number nor a stream")
        self._source, self._lock = source, threading.RLock()
        self._frames: Generator[Frame, None, None] | None = None
        self._idle = threading.Timer(0, self.close)

    def newest(self) -> bytes:
        """The next frame as a JPEG. After a fault, the next call opens the camera again."""
        with self._lock:
            self._idle.cancel()
            frames = self._frames or read_ahead(video.live_frames(self._source, _SIZE), 1, True)
            self._frames = None
            frame, self._frames = next(frames), frames
            self._idle = threading.Timer(_IDLE_SECONDS, self.close)
            self._idle.start()
        return jpeg(frame.photo.rgb, 95)

    def close(self) -> None:
        with self._lock:
            self._idle.cancel()
            if self._frames:
                self._frames.close()
            self._frames = None
