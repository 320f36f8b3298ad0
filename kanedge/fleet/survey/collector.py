"""From MQTT into the survey. A receipt goes out only for what is on disk."""

import re
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kanedge.errors import InputError
from kanedge.fleet.broker import Acknowledged, Broker, Connected, Connection, Event, Received
from kanedge.fleet.delivery import HEARTBEAT_SECONDS, Presence
from kanedge.fleet.messages import (
    CollectorStatus,
    MaskMessage,
    PictureMessage,
    Receipt,
    Severity,
    SignalMessage,
    SurveySize,
)
from kanedge.fleet.survey import robots
from kanedge.fleet.survey.store import Stored, open_survey, store
from kanedge.fleet.topics import robot_topic
from kanedge.io.database import transaction
from kanedge.io.writers import printable
from kanedge.progress import say

_REPORT_SECONDS = 60
_STORED: dict[str, type[Stored]] = {
    "severity": Severity,
    "mask": MaskMessage,
    "signal": SignalMessage,
    "picture": PictureMessage,
}


@dataclass
class CollectorStats:
    stored: int = 0
    repeated: int = 0
    malformed: int = 0

    def __str__(self) -> str:
        return f"{self.stored} results stored, {self.repeated} repeats, {self.malformed} malformed"


class Collector:
    def __init__(self, broker: Broker, path: Path, group: str | None = None) -> None:
        """Collectors of one `group` and one survey share the messages between them."""
        if group and not re.fullmatch(r"[\w-]{1,64}", group):
            raise InputError("a group's name takes letters, digits, - and _")
        self._broker, self._db, self.path = broker, open_survey(path, create=True), path
        self.tally, self.state = CollectorStats(), "Connecting"
        self.name = printable(path.name)[:128]
        self._good_state = f"Collecting from {broker.destination}"
        (self._survey,) = self._db.execute("SELECT survey FROM identity").fetchone()
        self._others, self._size_sent = Presence(), -1
        self._announcement: int | None = None
        """Sent behind the subscriptions. Once it is acknowledged, robots know of us."""
        self._listening = False
        self._disk_fault: str | None = None
        self._warned: set[str] = set()
        self._status_topic = f"{broker.prefix}/collector"
        # Two surveys that shared a subscription would each get half.
        shared = f"$share/{group}-{self._survey}/" if group else ""
        self._topics = [f"{shared}{broker.prefix}/+/{kind}" for kind in _STORED]
        self._topics += [f"{broker.prefix}/+/{kind}" for kind in robots.REPORTS]
        self._topics += [self._status_topic, f"{self._status_topic}/+/size"]

    @property
    def collecting(self) -> bool:
        return self.state == self._good_state

    def _status(self, **fields: Any) -> CollectorStatus:
        others = tuple(self._others.online())[:16]
        return CollectorStatus(survey=self._survey, others=others, **fields)

    def _parse(self, message: Received, kind: str) -> Stored:
        parsed = _STORED[kind].checked(kind, message.payload)
        match parsed:
            case MaskMessage(png=png) if not png.startswith(b"\x89PNG"):
                raise InputError("mask: not a PNG")
            case PictureMessage(jpeg=jpeg) if not jpeg.startswith(b"\xff\xd8"):
                raise InputError("picture: not a JPEG")
            case Severity(robot=robot) | SignalMessage(robot=robot):
                if message.topic != robot_topic(self._broker.prefix, robot, kind):
                    raise InputError(f"{kind}: its robot is not the one in its topic")
        return parsed

    def _count_malformed(self, error: InputError) -> None:
        if not self.tally.malformed:
            say(printable(f"Dropping malformed messages. The first: {error}"))
        self.tally.malformed += 1

    def _store(self, messages: list[Received], connection: Connection) -> None:
        parsed = []
        receipts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for message in messages:
            sender, _, kind = message.topic.rpartition("/")
            try:
                parsed.append(self._parse(message, kind))
                receipts[sender][kind].append(parsed[-1].id)
            except InputError as error:
                self._count_malformed(error)
        if not parsed:
            return
        if new := store(self._db, parsed):  # A repeat or a small mask may fit on a full disk.
            self._disk_fault = None
        self.tally.stored += new
        self.tally.repeated += sum(isinstance(m, Severity | SignalMessage) for m in parsed) - new
        for sender, ids in receipts.items():
            receipt = Receipt.checked("receipt", {**ids, "survey": self._survey})
            connection.publish(f"{sender}/receipt", receipt.encoded(), qos=0)

    def _note(self, message: Received, connection: Connection) -> None:
        """A report of a robot or of another survey."""
        if message.topic == self._status_topic:
            status = CollectorStatus.checked("collector", message.payload)
            if status.survey == self._survey or message.retained:
                return
            before = self._others.online()
            self._others.heard(status.survey, status.online)
            if self._others.online() != before:  # The retained status must name all who collect.
                connection.announce()
        elif message.topic.rpartition("/")[2] in robots.REPORTS:
            robots.note_report(self._db, message)
        else:
            robots.note_other_survey(self._db, message)

    def _take(self, messages: list[Received], connection: Connection) -> None:
        results: list[Received] = []
        reports: list[Received] = []
        own_size = f"{self._status_topic}/{self._survey}/size"
        for message in (m for m in messages if m.payload and m.topic != own_size):
            is_result = message.topic.rpartition("/")[2] in _STORED
            (results if is_result else reports).append(message)
        self._store(results, connection)
        if reports:
            with transaction(self._db):
                for message in reports:
                    try:
                        self._note(message, connection)
                    except InputError as error:
                        self._count_malformed(error)
        if connection.up and (size := self._size()).results != self._size_sent:
            connection.publish(own_size, size.encoded(), qos=0, retain=True)
            self._size_sent = size.results
        if any(message.retained for message in reports):
            self._warn()

    def _size(self) -> SurveySize:
        last = "coalesce((SELECT max(rowid) FROM {}), 0)".format
        (count,) = self._db.execute(f"SELECT {last('results')} + {last('signals')}").fetchone()
        return SurveySize(name=self.name, results=count)

    def _warn(self) -> None:
        found = set(robots.survey_warnings(self._db))
        for text in sorted(found - self._warned):
            say(printable(f"warning: {text}"))
        self._warned = found

    def _step(self, connection: Connection, events: list[Event], report: bool) -> None:
        try:
            self._take([event for event in events if isinstance(event, Received)], connection)
            if report:
                self._warn()
        except sqlite3.Error as error:
            self._disk_fault = f"Cannot store results, so robots keep them: {error}"
        if any(isinstance(e, Acknowledged) and e.mid == self._announcement for e in events):
            self._announcement, self._listening = None, True
        fault = connection.fault or self._disk_fault
        state = fault or (self._good_state if self._listening else self.state)
        if state != self.state:
            self.state = state
            say(state)

    def run(self, stop: threading.Event) -> None:
        beat_due, report_due = 0.0, time.monotonic() + _REPORT_SECONDS
        connection = Connection(self._broker, self._status_topic, self._status)
        with closing(self._db), closing(connection):
            while not stop.is_set():
                events, now = connection.events(0.2), time.monotonic()
                if any(isinstance(event, Connected) for event in events):
                    connection.subscribe(self._topics)
                    self._announcement, self._listening = connection.announce(), False
                    beat_due, self._size_sent = now + HEARTBEAT_SECONDS, -1
                elif connection.up and now >= beat_due > 0:
                    connection.announce()
                    beat_due = now + HEARTBEAT_SECONDS
                self._step(connection, events, report=now >= report_due)
                if now >= report_due:
                    say(str(self.tally))
                    report_due = now + _REPORT_SECONDS
            self._step(connection, [], report=True)
            self.tally.malformed += connection.dropped
