"""From the spool's queue to the PACS. An object leaves the queue only once the PACS has it."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from kanedge.cart.archive import Archive, NoAnswer, Refused, Upload
from kanedge.cart.peers import Unreachable
from kanedge.cart.spool import Spool
from kanedge.io.queue import Item, Key

_BATCH = 48
_LONGEST_PAUSE, _LONGEST_WAIT = 8, 300  # seconds, for a PACS that is down and for one object
PATIENCE = 3.0  # seconds for which an unanswered object may hold up the others
_log = logging.getLogger("kanedge.cart")


@dataclass(frozen=True)
class _Retry:
    since: float
    wait: float
    cause: str


class Forwarder:
    """An object that fails is set aside and offered again, so it holds up nothing else.

    One thread calls `advance` and another `overtake`. After a stall, the other objects of its kind
    go last, until the PACS stores one of them. So even where the PACS takes one call at a time,
    nothing waits through more than one stall.
    """

    def __init__(self, spool: Spool, destination: str, archive: Archive) -> None:
        self._spool, self._destination, self._archive = spool, destination, archive
        self._pause, self._next_call = 1.0, 0.0
        self._retries: dict[Key, _Retry] = {}
        self._stalled: dict[int, set[Key]] = {}  # by kind
        self._in_flight: dict[Key, float] = {}  # since when
        self._next_overtaking = 0.0
        self._lock = threading.Lock()
        self.state, self.sent, self.refused = "not called yet", 0, 0
        self.on_uncommitted: Callable[[], None] = lambda: None

    def _say(self, state: str) -> None:
        if state != self.state:
            _log.log(logging.INFO if state == "ok" else logging.WARNING, "PACS: %s", state)
        self.state = state

    def _set_aside(self, keys: Iterable[Key], cause: str) -> None:
        with self._lock:
            for key in keys:
                wait = 2 * self._retries[key].wait if key in self._retries else 2
                self._retries[key] = _Retry(time.monotonic(), min(wait, _LONGEST_WAIT), cause)

    def send_again(self, keys: list[Key], cause: str) -> None:
        """The PACS stored these, and will not commit to them."""
        self._set_aside(keys, cause)
        self._spool.settle(self._destination, (), keys, ())

    def erase(self, keys: list[Key]) -> None:
        self._spool.delivered([id for id, _ in keys])
        with self._lock:
            for key in keys:
                self._retries.pop(key, None)

    def _due(self, waiting: list[Key]) -> list[Key]:
        now, retries = time.monotonic(), self._retries.copy()
        waiting = [key for key in waiting if key not in self._in_flight]
        new = [key for key in waiting if key not in retries]
        old = [k for k in waiting if k in retries and retries[k].since + retries[k].wait <= now]
        sound = [key for key in new if key[1] not in self._stalled]
        return (sound or new + sorted(old, key=lambda key: retries[key].since))[:_BATCH]

    def _store(self, upload: Upload, key: Key) -> None:
        """Unless the other thread, or a late commitment, has dealt with it."""
        with self._lock:
            if key in self._in_flight:
                return
            self._in_flight[key] = time.monotonic()
        try:
            if item := self._spool.item(key, sent=False):
                self._offer(upload, item)
        finally:
            del self._in_flight[key]

    def _offer(self, upload: Upload, item: Item) -> None:
        key = item.id, item.kind
        try:
            upload.store(item)
        except Refused as refusal:
            self._set_aside([key], f"it refuses a {key[1].name}: {refusal}")
            return
        except NoAnswer:
            self._set_aside([key], f"it stalls or keeps breaking off at a {key[1].name}")
            self._stalled.setdefault(key[1], set()).add(key)
            raise
        self._stalled.pop(key[1], None)
        if upload.commits:
            self._spool.settle(self._destination, [key], (), ())
        else:
            self.erase([key])
        with self._lock:
            self.sent += 1

    def _send(self, due: list[Key], waiting: list[Key]) -> None:
        with self._archive.connect() as upload:
            # Many a PACS takes no segmentations, and they pile up. One call must do for them all.
            for kind in {kind for _, kind in due} - upload.kinds:
                cause = f"it takes no {kind.name} objects, which wait in the spool"
                self._set_aside((key for key in waiting if key[1] == kind), cause)
            for key in due:
                if key[1] in upload.kinds:
                    self._store(upload, key)

    def _latest_refusal(self) -> str | None:
        waiting, retries = self._spool.keys(self._destination, sent=False), self._retries.copy()
        refused = [retries[key] for key in waiting if key in retries]
        self.refused = len(refused)
        return max(refused, key=lambda retry: retry.since).cause if refused else None

    def advance(self) -> bool:
        """Send some of what is due. False if nothing more is."""
        if time.monotonic() < self._next_call:
            return False
        waiting = self._spool.keys(self._destination, sent=False)
        if not (due := self._due(waiting)):
            return False
        try:
            self._send(due, waiting)
        except NoAnswer:
            pass
        except Unreachable as fault:
            self._say(str(fault))
            self._next_call = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            return False
        self._pause = 1.0
        self._say(self._latest_refusal() or "ok")
        self.on_uncommitted()
        return True

    def overtake(self) -> bool:
        """While the PACS keeps one object waiting, send new ones in a second call."""
        now, in_flight = time.monotonic(), self._in_flight.copy()
        stuck = {kind for (_, kind), since in in_flight.items() if now - since > PATIENCE}
        if not stuck or now < self._next_overtaking:
            return False
        waiting = self._spool.keys(self._destination, sent=False)
        new = [key for key in waiting if key not in self._retries and key not in in_flight]
        # Once two of a kind have stalled, a third would probably block this call too.
        new = [key for key in new if len(self._stalled.get(key[1], ())) < 2]
        if not (due := [key for key in new if key[1] not in stuck] or new):
            return False
        try:
            self._send(due[:_BATCH], waiting)
        except NoAnswer:
            pass
        except Unreachable:
            self._next_overtaking = time.monotonic() + _LONGEST_PAUSE
        self.on_uncommitted()
        return True
