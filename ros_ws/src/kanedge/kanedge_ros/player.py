"""Plays a file, a local camera or the demo, in place of a camera's topic."""

import threading
import time
from collections.abc import Callable, Iterator

from kanedge.errors import Failure
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.sources import Sources
from kanedge.redact import redact
from kanedge.tools.demo.drive import synthetic_drive

DEMO = "demo"
_PHOTO_SECONDS = 0.1
_LONGEST_GAP_SECONDS = 1.0
_RETRY_SECONDS = 2.0


class Player:
    def __init__(
        self,
        source: str,
        wanted: FrameOptions,
        take: Callable[[Frame | Failure], bool],
        on_end: Callable[[], None],
    ) -> None:
        """`take` says False while it wants no frames. Then a file waits, and a camera goes on."""
        self._sources = None if source == DEMO else Sources([source])
        self._source, self._wanted = redact(source), wanted
        self._live = bool(self._sources and self._sources.is_live)
        self._take, self._on_end = take, on_end
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._play, daemon=True)
        self._thread.start()

    def _once(self) -> Iterator[Frame | Failure]:
        try:
            yield from self._sources.frames(self._wanted)
        except Exception as error:  # It belongs in the diagnostics, not in a thread's last words.
            yield Failure(self._source, str(error))

    def _items(self) -> Iterator[Frame | Failure]:
        while self._sources is None:
            yield from synthetic_drive()
        yield from self._once()
        # A camera that was unplugged may come back.
        while self._live and not self._closed.wait(_RETRY_SECONDS):
            yield from self._once()

    def _play(self) -> None:
        due, last_s = time.monotonic(), None
        for item in self._items():
            if isinstance(item, Frame) and not self._live:
                gap = _PHOTO_SECONDS if None in (item.time_s, last_s) else item.time_s - last_s
                due = max(due + min(max(gap, 0), _LONGEST_GAP_SECONDS), time.monotonic())
                last_s = item.time_s
                self._closed.wait(due - time.monotonic())
            while not self._closed.is_set() and not self._take(item) and not self._live:
                self._closed.wait(_PHOTO_SECONDS)
            if self._closed.is_set():
                return
        self._on_end()

    def close(self) -> None:
        self._closed.set()
        # A stalled stream holds its thread for longer than launch waits for us to stop.
        self._thread.join(timeout=2)
