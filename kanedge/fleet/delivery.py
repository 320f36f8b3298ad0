"""The rules for sending an outbox: each message once, and again until a collector has it.

Brokers acknowledge messages and then lose them, so only a collector's receipt deletes one.
Where several surveys are collecting, it takes a receipt from each.

A broker's access list may deny one robot's name, or one kind of message, and says nothing of it.
So each topic has a timeout of its own, and one that gets no receipts holds up no other.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from kanedge.fleet.broker import WINDOW
from kanedge.fleet.outbox import RESULT_KINDS, Kind, Outbox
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
"""For one topic, in the order of sending."""
_NEWER_KINDS = Kind.signal, Kind.picture
"""A survey with no id is one of format 1, which does not store these."""


class _Topic(NamedTuple):
    robot: str
    kind: Kind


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
        self._flights: dict[Key, _Topic] = {}
        """The messages that are on their way."""
        self._acknowledged: dict[Key, float] = {}
        """When the broker took each of those."""
        self._sessions, self._surveys = Presence(clock), Presence(clock)
        self._sent: set[Key] = set()
        self._receipts: dict[Key, set[str]] = defaultdict(set)
        self._stalled: dict[_Topic, float] = {}
        """The topics whose last messages got no receipt, and how long the next may take."""
        self._catch_up = False
        self.unanswered: list[str] = []
        """The robots whose results are being sent again, for want of a receipt."""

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
            self._stalled.clear()
        self._sessions.heard(session)

    def acknowledged(self, key: Key) -> None:
        # MQTT 3.1.1 acknowledges even what the access list denies.
        if key in self._flights:
            self._acknowledged[key] = self._clock()
            self._sent.add(key)

    def receipt(self, key: Key, survey: str = "") -> None:
        self._receipts[key].add(survey)

    def _timeout(self, topic: _Topic) -> float:
        return self._stalled.get(topic, _RECEIPT_SECONDS)

    def _settle(self) -> None:
        """Memory changes only after the disk has, so a full disk stalls this and loses nothing."""
        now, online = self._clock(), set(self._surveys.online())
        wanted: dict[int, set[str]] = {
            k: online - {""} if k in _NEWER_KINDS else online for k in Kind
        }
        stored = {key for key, surveys in self._receipts.items() if surveys >= wanted[key[1]]}
        taken = self._acknowledged
        unwanted = {key for key in taken if not wanted[key[1]]}
        late = {key for key in taken if now - taken[key] > self._timeout(self._flights[key])}
        again = late - unwanted - stored
        if self._sent or again or stored:
            self._outbox.settle(self._destination, self._sent, again, stored)
        if self._catch_up:
            self._outbox.send_again(self._destination)
        for topic in () if self._catch_up else {self._flights[key] for key in again}:
            self._stalled[topic] = min(2 * self._timeout(topic), _LONGEST_RECEIPT_SECONDS)
        for key in stored & self._flights.keys():
            self._stalled.pop(self._flights[key], None)
        for key in stored.union(taken if self._catch_up else again | unwanted):
            self._flights.pop(key, None)
            self._acknowledged.pop(key, None)
        for key in stored:
            del self._receipts[key]
        self._sent, self._catch_up = set(), False

    def _offer(self, send: Callable[[Item], bool], topics: list[_Topic]) -> None:
        """Stalled topics are outside the window, which they would otherwise fill for good."""
        flying = Counter(self._flights.values())
        for topic in topics:
            most = _MOST_IN_FLIGHT[topic.kind]
            room = most - flying[topic]
            if topic not in self._stalled:
                room = min(room, WINDOW - sum(flying[t] for t in flying if t not in self._stalled))
            if room <= 0:
                continue
            due = self._outbox.unsent(self._destination, most, topic.kind, topic.robot)
            for item in [item for item in due if (item.id, item.kind) not in self._flights][:room]:
                if not send(item):
                    return
                self._flights[item.id, item.kind] = topic
                flying[topic] += 1

    def advance(
        self,
        send: Callable[[Item], bool] | None,
        sends_for: Callable[[str], bool] = lambda robot: True,
    ) -> None:
        """Write down what has happened, then offer `send` what is due until it declines."""
        self._settle()
        if send:
            robots = list(filter(sends_for, self._outbox.robots(self._destination)))
            topics = [_Topic(robot, kind) for kind in _MOST_IN_FLIGHT for robot in robots]
            self._offer(send, [topic for topic in topics if topic not in self._stalled])
            self._offer(send, [topic for topic in topics if topic in self._stalled])
        retried = self._stalled.keys() & self._flights.values()
        self.unanswered = sorted({topic.robot for topic in retried if topic.kind in RESULT_KINDS})
