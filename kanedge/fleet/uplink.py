"""A robot's MQTT side: the outbox's messages, its status and stats, and remote control."""

import hashlib
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from filelock import FileLock, Timeout

from kanedge.errors import KanedgeError
from kanedge.fleet.broker import Acknowledged, Broker, Connected, Connection, Event, Received
from kanedge.fleet.budget import Budget
from kanedge.fleet.delivery import Delivery
from kanedge.fleet.messages import (
    CollectorStatus,
    Control,
    Receipt,
    Reply,
    Request,
    State,
    Stats,
    Status,
    Values,
)
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.fleet.topics import robot_topic
from kanedge.io.queue import DISK_FAULTS, UNADDRESSED, Item, Key

_OPTIONAL = Kind.picture, Kind.mask
_STATS_SECONDS = 10
_DRAIN_SECONDS = 10


class Uplink:
    """Works on a thread of its own.

    Of the processes that share an outbox, each sends its own robot's messages, since the broker may
    let nobody else. It also sends those of robots that are not running.
    """

    def __init__(
        self,
        broker: Broker,
        robot: str,
        outbox: Outbox,
        budget_mb_per_hour: float = 0,
    ) -> None:
        self._broker, self._robot, self._outbox = broker, robot, outbox
        self._budget = Budget(budget_mb_per_hour)
        self._stats: Callable[[], Values] = dict
        self._remote: Callable[[Control | Request], None] | None = None
        self._delivery = Delivery(outbox, broker.destination)
        self._own_lock = self._lock_for(robot)
        self._mids: dict[int, Key] = {}
        self._listening: set[str] = set()
        self._state: State | None = None
        self._state_sent: State | None = None
        self._stats_due = self._connected_at = 0.0
        self._ready = self._stopping = self.over_budget = False
        self.malformed = self.sent = 0
        self.disk_fault: str | None = None
        self.connection = Connection(broker, self._topic("status"))
        self._thread = threading.Thread(target=self._work, daemon=True)

    def start(
        self, stats: Callable[[], Values], remote: Callable[[Control | Request], None] | None = None
    ) -> None:
        """`remote` is given what remote control asks for, and must not block."""
        self._stats, self._remote = stats, remote
        self._thread.start()

    def _topic(self, leaf: str, robot: str | None = None) -> str:
        return robot_topic(self._broker.prefix, robot or self._robot, leaf)

    def _lock_for(self, robot: str) -> FileLock:
        name = hashlib.sha256(f"{self._broker.destination} {robot}".encode()).hexdigest()[:16]
        return FileLock(self._outbox.folder / f"{name}.lock", thread_local=False)

    def _sends_for(self, robot: str) -> bool:
        if robot == self._robot:
            return True
        try:
            with self._lock_for(robot).acquire(blocking=False):
                return True
        except Timeout:
            return False

    @property
    def has_collector(self) -> bool:
        return self.connection.up and self._delivery.has_collector

    @property
    def unanswered(self) -> list[str]:
        """The robots for whose results a running collector sends no receipt."""
        return self._delivery.unanswered if self.has_collector else []

    def reply(self, reply: Reply) -> None:
        if reply.jpeg and not self._budget.allows(optional=True, size=len(reply.jpeg) * 4 // 3):
            reply = Reply(id=reply.id, error="its link's budget is spent. Fetch the rest later.")
        self._publish(self._topic("reply"), reply.encoded(), qos=0)

    def set_state(self, state: State) -> None:
        self._state = state
        self.connection.wake()

    def _publish(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> int:
        self._budget.spend(topic, payload)
        return self.connection.publish(topic, payload, qos, retain)

    def _on_connected(self) -> None:
        topics = [f"{self._broker.prefix}/collector", self._topic("status")]
        topics += [self._topic("set"), self._topic("request")] if self._remote else []
        self.connection.subscribe(topics)
        self.connection.announce()
        self._delivery.reconnected()
        self._listening.clear()
        self._state_sent, self._connected_at, self._ready = None, time.monotonic(), False

    def _read(self, message: Received) -> None:
        if message.topic == f"{self._broker.prefix}/collector":
            said = CollectorStatus.checked("collector", message.payload)
            self._delivery.collector_said(said.session, said.online, said.survey, said.others)
        elif message.topic == self._topic("status"):
            # Our own status comes back after the collector's retained one, if there is one.
            self._ready = True
            # An old connection's last will, or another process's goodbye, must not stand for us.
            if not message.retained and not Status.checked("status", message.payload).online:
                self.connection.announce()
        elif message.topic.endswith("/receipt"):
            self._budget.spend(message.topic, message.payload)
            receipt = Receipt.checked("receipt", message.payload)
            for kind in Kind:
                for id in getattr(receipt, kind.name):
                    self._delivery.receipt((id, kind), receipt.survey)
        elif self._remote and not message.retained:  # A retained request is an old one.
            is_set = message.topic == self._topic("set")
            self._remote((Control if is_set else Request).checked("request", message.payload))

    def _handle(self, event: Event) -> None:
        match event:
            case Connected():
                self._on_connected()
            case Acknowledged(mid) if mid in self._mids:
                self._delivery.acknowledged(self._mids.pop(mid))
            case Received():
                try:
                    self._read(event)
                except KanedgeError:
                    self.malformed += 1

    def _send(self, item: Item) -> bool:
        self.over_budget = not self._budget.allows(item.kind in _OPTIONAL, len(item.payload))
        if self.over_budget:
            return False
        if (answer := self._topic("receipt", item.robot)) not in self._listening:
            self.connection.subscribe([answer])
            self._listening.add(answer)
        mid = self._publish(self._topic(item.kind.name, item.robot), item.payload)
        self._mids[mid] = item.id, item.kind
        self.sent += 1
        return True

    def _deliver(self) -> None:
        if not self._own_lock.is_locked:
            self._outbox.backlogs()  # This makes the folder, and keeps it private.
            with suppress(Timeout):
                self._own_lock.acquire(blocking=False)
        if not self._own_lock.is_locked:
            return
        ready = self.connection.up and self._ready
        if ready and self._outbox.backlog(UNADDRESSED).unsent:
            self._outbox.readdress(UNADDRESSED, self._broker.destination)
        self._delivery.advance(self._send if ready else None, self._sends_for)

    def _report(self) -> None:
        if (state := self._state) and state is not self._state_sent:
            self._publish(self._topic("state"), state.encoded(), retain=True)
            self._state_sent = state
        if time.monotonic() >= self._stats_due and self._budget.allows(optional=True):
            self._stats_due = time.monotonic() + _STATS_SECONDS
            self._publish(self._topic("stats"), Stats(values=self._stats()).encoded(), qos=0)

    def _work(self) -> None:
        while not self._stopping:
            for event in self.connection.events(0.25):
                self._handle(event)
            # A broker may deny us our own status, so it is waited for only briefly.
            self._ready |= self._connected_at > 0 and time.monotonic() - self._connected_at > 2
            try:
                self._deliver()
                self.disk_fault = None
            except DISK_FAULTS as error:
                self.disk_fault = str(error)
            if self.connection.up and self._ready:
                self._report()

    def drain(self) -> None:
        """Wait while the backlog shrinks: until it is sent, and stored if a collector is there."""
        least, deadline = math.inf, time.monotonic() + _DRAIN_SECONDS
        while time.monotonic() < deadline and not self.connection.fault:
            if self._ready:
                waiting = map(self._outbox.backlog, (UNADDRESSED, self._broker.destination))
                left = sum(2 * b.unsent + b.awaiting_receipt * self.has_collector for b in waiting)
                if not left:
                    return
                if left < least:
                    least, deadline = left, time.monotonic() + _DRAIN_SECONDS
            time.sleep(0.02)

    def close(self) -> None:
        self._stopping = True
        self.connection.wake()
        self._thread.join()
        if self.connection.up and self._ready:  # The office must see how it ended.
            self._stats_due = 0
            self._report()
        self.connection.close()
        self._own_lock.release()
