"""The rules for sending an outbox: each message once, and again until a collector has it.

Brokers acknowledge messages and then lose them, so only a collector's receipt deletes one.
Where several surveys are collecting, it takes a receipt from each.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from kanedge.fleet.broker import WINDOW
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.io.queue import Item, Key

HEARTBEAT_SECONDS = 10
_RECEIPT_SECONDS, _LONGEST_RECEIPT_SECONDS = 8, 600
_SILENCE_SECONDS = 25
_MOST_IN_FLIGHT = {
    Kind.severity: WINDOW,
    Kind.signal: WINDOW // 2,
    Kind.picture: 16,
    Kind.mask: WINDOW,
}
"""In the order of sending. A kind that an access list denies must not hold up the rest."""
_NEWER_KINDS = Kind.signal, Kind.picture
"""A survey with no id is one of format 1, which does not store these."""


class Presence:
    """Those who have been heard lately, and have not said goodbye."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._heard: dict[str, float] = {}

    def heard(self, name: str, online: bool = True) -> None:
        others = {key: self._heard[key] for key in self.online() if key != name}
        self._heard = others | ({name: self._clock()} if online else {})

    def online(self) -> list[str]:
        now = self._clock()
        return sorted(name for name, then in self._heard.items() if now - then < _SILENCE_SECONDS)


class Delivery:
    def __init__(
        self, outbox: Outbox, destination: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._outbox, self._destination, self._clock = outbox, destination, clock
        self._flights: dict[Key, float | None] = {}
        """When the broker acknowledged each message that is on its way."""
        self._sessions, self._surveys = Presence(clock), Presence(clock)
        self._sent: set[Key] = set()
        self._receipts: dict[Key, set[str]] = defaultdict(set)
        self._patience: dict[int, float] = defaultdict(lambda: _RECEIPT_SECONDS)
        self._catch_up = False

    @property
    def has_collector(self) -> bool:
        return bool(self._surveys.online())

    def reconnected(self) -> None:
        """Receipts may have been lost, so collectors count as new."""
        self._sessions, self._surveys = Presence(self._clock), Presence(self._clock)

    def collector_said(
        self, session: str, online: bool, survey: str = "", others: Iterable[str] = ()
    ) -> None:
        self._surveys.heard(survey, online)
        if not online:
            # A last will names the collector's first session, not its latest.
            self._sessions = Presence(self._clock)
            return
        for other in others:
            self._surveys.heard(other)
        if session not in self._sessions.online():
            self._catch_up = True
            self._patience.clear()
        self._sessions.heard(session)

    def acknowledged(self, key: Key) -> None:
        # MQTT 3.1.1 acknowledges even what the access list denies.
        if key in self._flights:
            self._flights[key] = self._clock()
            self._sent.add(key)

    def receipt(self, key: Key, survey: str = "") -> None:
        self._receipts[key].add(survey)
        self._patience.pop(key[1], None)

    def _settle(self) -> None:
        """Memory changes only after the disk has, so a full disk stalls this and loses nothing."""
        now, online = self._clock(), set(self._surveys.online())
        wanted: dict[int, set[str]] = {
            k: online - {""} if k in _NEWER_KINDS else online for k in Kind
        }
        stored = {key for key, surveys in self._receipts.items() if surveys >= wanted[key[1]]}
        taken = {key: then for key, then in self._flights.items() if then is not None}
        unwanted = {key for key in taken if not wanted[key[1]]}
        late = {key for key, then in taken.items() if now - then > self._patience[key[1]]}
        again = late - unwanted - stored
        if self._sent or again or stored:
            self._outbox.settle(self._destination, self._sent, again, stored)
        if self._catch_up:
            self._outbox.send_again(self._destination)
        for key in stored.union(taken if self._catch_up else again | unwanted):
            self._flights.pop(key, None)
        for key in stored:
            del self._receipts[key]
        for kind in {kind for _, kind in again if kind in _NEWER_KINDS}:
            self._patience[kind] = min(2 * self._patience[kind], _LONGEST_RECEIPT_SECONDS)
        self._sent, self._catch_up = set(), False

    def advance(self, send: Callable[[Item], bool] | None) -> None:
        """Write down what has happened, then offer `send` what is due until it declines."""
        self._settle()
        flying = Counter(kind for _, kind in self._flights)
        for kind, most in _MOST_IN_FLIGHT.items():
            if not send or len(self._flights) >= WINDOW:
                return
            due = self._outbox.unsent(self._destination, most, kind) if flying[kind] < most else []
            room = min(most - flying[kind], WINDOW - len(self._flights))
            for item in [item for item in due if (item.id, kind) not in self._flights][:room]:
                if not send(item):
                    return
                self._flights[item.id, kind] = None
