"""The rules for sending an outbox: each message once, and again until a collector has it.

Brokers acknowledge messages and then lose them, so only a collector's receipt deletes one.
No collector stores signals, so the receipt for one of those is the broker's echo of it.
"""

import time
from collections.abc import Callable

from kanedge.fleet.broker import WINDOW
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.io.queue import Item, Key

HEARTBEAT_SECONDS = 10
_RECEIPT_SECONDS = 8
_SILENCE_SECONDS = 25


class Delivery:
    def __init__(
        self, outbox: Outbox, destination: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._outbox, self._destination, self._clock = outbox, destination, clock
        self._flights: dict[Key, float | None] = {}
        """When the broker acknowledged each message that is on its way."""
        self._collectors: dict[str, float] = {}
        self._sent: set[Key] = set()
        self._stored: set[Key] = set()
        self._catch_up = False

    @property
    def has_collector(self) -> bool:
        return bool(self._collectors)

    @property
    def unechoed(self) -> list[Key]:
        return [key for key in list(self._flights) if key[1] == Kind.signal]

    def reconnected(self) -> None:
        """Receipts and echoes may have been lost, so collectors count as new and signals as due."""
        self._collectors.clear()
        for key in self.unechoed:
            del self._flights[key]

    def collector_said(self, session: str, online: bool) -> None:
        if not online:
            # A last will names the collector's first session, not its latest.
            self._collectors.clear()
            return
        self._catch_up |= session not in self._collectors
        self._collectors[session] = self._clock()

    def acknowledged(self, key: Key) -> None:
        # MQTT 3.1.1 acknowledges even what the access list denies.
        if key in self._flights and key[1] != Kind.signal:
            self._flights[key] = self._clock()
            self._sent.add(key)

    def receipt(self, key: Key) -> None:
        self._stored.add(key)

    def _settle(self) -> None:
        """Memory changes only after the disk has, so a full disk stalls this and loses nothing."""
        now = self._clock()
        self._collectors = {s: t for s, t in self._collectors.items() if now - t < _SILENCE_SECONDS}
        taken = {key: then for key, then in self._flights.items() if then is not None}
        late = {key for key, then in taken.items() if now - then > _RECEIPT_SECONDS}
        again = late if self._collectors else set()
        if self._sent or again or self._stored:
            self._outbox.settle(self._destination, self._sent, again, self._stored)
        if self._catch_up:
            self._outbox.send_again(self._destination)
        landed = taken.keys() if self._catch_up or not self._collectors else again
        for key in self._stored.union(landed):
            self._flights.pop(key, None)
        self._sent, self._stored, self._catch_up = set(), set(), False

    def advance(self, send: Callable[[Item], bool] | None) -> None:
        """Write down what has happened, then offer `send` what is due until it declines."""
        self._settle()
        if send and len(self._flights) < WINDOW:
            room = WINDOW // 2 - len(self.unechoed)  # Denied signals must not hold up the rest.
            for item in self._outbox.unsent(self._destination, WINDOW):
                key = item.id, item.kind
                if key not in self._flights:
                    room -= (signal := item.kind is Kind.signal)
                    if len(self._flights) >= WINDOW or (signal and room < 0) or not send(item):
                        break
                    self._flights[key] = None
