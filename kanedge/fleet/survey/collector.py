"""From MQTT into the survey. A receipt goes out only for what is on disk."""

import re
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError
from kanedge.fleet.broker import Broker, Connected, Connection, Received
from kanedge.fleet.delivery import HEARTBEAT_SECONDS
from kanedge.fleet.messages import MaskMessage, Receipt, Severity
from kanedge.fleet.survey.store import open_survey, store
from kanedge.fleet.topics import robot_topic
from kanedge.progress import say

_REPORT_SECONDS = 60


@dataclass
class CollectorStats:
    stored: int = 0
    repeated: int = 0
    malformed: int = 0

    def __str__(self) -> str:
        return f"{self.stored} results stored, {self.repeated} repeats, {self.malformed} malformed"


class Collector:
    def __init__(self, broker: Broker, path: Path, group: str | None = None) -> None:
        """Collectors of one `group` share the messages between them."""
        if group and not re.fullmatch(r"[\w-]{1,64}", group):
            raise InputError("a group's name takes letters, digits, - and _")
        self._broker, self._db, self.tally = (
            broker,
            open_survey(path, create=True),
            CollectorStats(),
        )
        shared = f"$share/{group}/" if group else ""
        self._topics = [f"{shared}{broker.prefix}/+/{leaf}" for leaf in ("severity", "mask")]

    def _parse(self, message: Received) -> Severity | MaskMessage:
        if message.topic.endswith("/mask"):
            mask = MaskMessage.checked("mask", message.payload)
            if not mask.png.startswith(b"\x89PNG"):
                raise InputError("mask: not a PNG")
            return mask
        result = Severity.checked("severity", message.payload)
        if message.topic != robot_topic(self._broker.prefix, result.robot, "severity"):
            raise InputError("severity: its robot is not the one in its topic")
        return result

    def _take(self, messages: list[Received], connection: Connection) -> None:
        results, masks = [], []
        receipts: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for message in messages:
            try:
                parsed = self._parse(message)
            except InputError as error:
                if not self.tally.malformed:
                    say(f"Dropping malformed messages. The first: {error}")
                self.tally.malformed += 1
                continue
            if isinstance(parsed, Severity):
                results.append(parsed)
            else:
                masks.append(parsed)
            sender, _, kind = message.topic.rpartition("/")
            receipts[sender][kind].append(parsed.id)
        new = store(self._db, results, masks) if receipts else 0
        self.tally.stored += new
        self.tally.repeated += len(results) - new
        for sender, ids in receipts.items():
            connection.publish(
                f"{sender}/receipt", Receipt.checked("receipt", ids).encoded(), qos=0
            )

    def run(self, stop: threading.Event) -> None:
        status = f"{self._broker.prefix}/collector"
        said, beat_due, report_due = None, 0.0, time.monotonic() + _REPORT_SECONDS
        with closing(self._db), closing(Connection(self._broker, status)) as connection:
            while not stop.is_set():
                events, now = connection.events(0.2), time.monotonic()
                if any(isinstance(event, Connected) for event in events):
                    connection.subscribe(self._topics)
                    beat_due = now
                if connection.up and now >= beat_due > 0:
                    connection.announce()
                    beat_due = now + HEARTBEAT_SECONDS
                state = (
                    f"Collecting from {self._broker.destination}"
                    if connection.up
                    else connection.fault
                )
                try:
                    self._take([e for e in events if isinstance(e, Received)], connection)
                except sqlite3.Error as error:
                    state = f"Cannot store results, so robots keep them: {error}"
                if state and state != said and events:
                    say(said := state)
                if now >= report_due:
                    say(str(self.tally))
                    report_due = now + _REPORT_SECONDS
            self.tally.malformed += connection.dropped
