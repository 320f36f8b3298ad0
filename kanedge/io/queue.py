"""Messages on disk, from before they are sent until their destination has stored them.

A robot's outbox and a cart's spool are both one of these. Each message is addressed to a
destination, and goes nowhere else.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from kanedge.errors import KanedgeError
from kanedge.io.database import Schema, connect, transaction

UNADDRESSED = ""
"""The destination of what was recorded with none set. The first to be set takes it over."""
DISK_FAULTS = (sqlite3.Error, OSError, KanedgeError)
_ROW = 200  # bytes that a message takes beyond its payload

TABLES = (
    "CREATE TABLE message (number INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT NOT NULL,"
    " robot TEXT NOT NULL, id TEXT NOT NULL, kind INTEGER NOT NULL,"
    " sent INTEGER NOT NULL DEFAULT 0, payload BLOB NOT NULL)",
    "CREATE INDEX to_send ON message (destination, sent, kind, number)",
    "CREATE UNIQUE INDEX by_id ON message (id, kind)",
    # Kept by triggers, so that no step has to count a large backlog.
    "CREATE TABLE tally (destination TEXT, sent INTEGER, messages INTEGER, bytes INTEGER,"
    " PRIMARY KEY (destination, sent))",
    *(
        f"CREATE TRIGGER tally_{event}_{row} AFTER {event} ON message BEGIN"
        f" INSERT INTO tally VALUES ({row}.destination, {row}.sent, {sign}1,"
        f" {sign}(length({row}.payload) + {_ROW})) ON CONFLICT (destination, sent) DO UPDATE"
        " SET messages = messages + excluded.messages, bytes = bytes + excluded.bytes; END"
        for event, row, sign in (
            ("INSERT", "new", "+"),
            ("UPDATE", "new", "+"),
            ("UPDATE", "old", "-"),
            ("DELETE", "old", "-"),
        )
    ),
)
Key = tuple[str, IntEnum]


@dataclass(frozen=True)
class Item:
    robot: str
    id: str
    kind: IntEnum
    """Lower kinds are sent first."""
    payload: bytes


@dataclass(frozen=True)
class Backlog:
    destination: str
    unsent: int
    awaiting_receipt: int
    megabytes: float


def add(db: sqlite3.Connection, destination: str, items: Iterable[Item]) -> None:
    """Within the caller's transaction, so that its own tables change in the same step."""
    db.executemany(
        "INSERT INTO message (destination, robot, id, kind, payload) VALUES (?, ?, ?, ?, ?)",
        [(destination, item.robot, item.id, item.kind, item.payload) for item in items],
    )


class Queue:
    """Any method may raise one of `DISK_FAULTS`, and works again when the disk does."""

    def __init__(self, folder: Path, schema: Schema, kinds: type[IntEnum]) -> None:
        self.folder, self._schema, self._kinds = folder, schema, kinds
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._db is None:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._db = connect(self.folder / f"{self._schema.what}.db", self._schema)
            yield self._db

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def unsent(self, destination: str, most: int) -> list[Item]:
        """By kind, and then the oldest first."""
        with self._open() as db:
            rows = db.execute(
                "SELECT robot, id, kind, payload FROM message WHERE destination = ? AND sent = 0"
                " ORDER BY kind, number LIMIT ?",
                (destination, most),
            )
            return [
                Item(robot, id, self._kinds(kind), payload) for robot, id, kind, payload in rows
            ]

    def settle(
        self, destination: str, sent: Iterable[Key], again: Iterable[Key], stored: Iterable[Key]
    ) -> None:
        """Note what went without being stored, what must go again, and what has been stored."""
        changes = {"UPDATE message SET sent = 1": sent, "UPDATE message SET sent = 0": again}
        with self._open() as db, transaction(db):
            for change, keys in (changes | {"DELETE FROM message": stored}).items():
                rows = ((*key, destination) for key in keys)
                db.executemany(f"{change} WHERE id = ? AND kind = ? AND +destination = ?", rows)

    def send_again(self, destination: str) -> None:
        with self._open() as db, transaction(db):
            db.execute(
                "UPDATE message SET sent = 0 WHERE destination = ? AND sent = 1", (destination,)
            )

    def readdress(self, old: str, new: str) -> None:
        with self._open() as db, transaction(db):
            db.execute(
                "UPDATE message SET destination = ?, sent = 0 WHERE destination = ?", (new, old)
            )

    def backlogs(self) -> list[Backlog]:
        with self._open() as db:
            rows = db.execute(
                "SELECT destination, sum(messages * (1 - sent)), sum(messages * sent), "
                "sum(bytes) / 1e6"
                " FROM tally GROUP BY destination HAVING sum(messages)"
            )
            return [Backlog(*row) for row in rows]

    def backlog(self, destination: str) -> Backlog:
        found = (backlog for backlog in self.backlogs() if backlog.destination == destination)
        return next(found, Backlog(destination, 0, 0, 0))
