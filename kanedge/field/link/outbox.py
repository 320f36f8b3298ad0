"""Messages on disk, from before they are sent until a collector's receipt.

Several processes may share one. Each message is addressed to a destination, and goes nowhere else.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from platformdirs import user_state_path

from kanedge.field.database import Schema, connect, transaction

UNADDRESSED = ""
"""The destination of what was recorded with no broker set. The first broker takes it over."""
DEFAULT_MB = 512.0
_ROW = 200  # bytes that a message takes beyond its payload

_SCHEMA = Schema(
    "outbox",
    0x6B616E4F,
    1,
    (
        "CREATE TABLE message (number INTEGER PRIMARY KEY AUTOINCREMENT, destination TEXT NOT NULL,"
        " robot TEXT NOT NULL, id TEXT NOT NULL, kind INTEGER NOT NULL,"
        " sent INTEGER NOT NULL DEFAULT 0, payload BLOB NOT NULL)",
        "CREATE INDEX to_send ON message (destination, sent, kind, number)",
        "CREATE INDEX to_shed ON message (sent, kind, number)",
        "CREATE UNIQUE INDEX by_id ON message (id, kind)",
        # Kept by triggers, so that no step has to count a large backlog.
        "CREATE TABLE tally (destination TEXT, sent INTEGER, messages INTEGER, bytes INTEGER,"
        " PRIMARY KEY (destination, sent))",
        "CREATE TABLE shed (what TEXT PRIMARY KEY, messages INTEGER NOT NULL)",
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
    ),
)


class Kind(IntEnum):
    """In the order of sending. The name is the topic's last level."""

    severity = 0
    mask = 1


Key = tuple[str, Kind]
_SHED_ORDER = (
    ("sent", 1, Kind.mask),
    ("sent", 1, Kind.severity),
    ("masks", 0, Kind.mask),
    ("results", 0, Kind.severity),
)


@dataclass(frozen=True)
class Item:
    robot: str
    id: str
    kind: Kind
    payload: bytes


@dataclass(frozen=True)
class Backlog:
    destination: str
    unsent: int
    awaiting_receipt: int
    megabytes: float


class Outbox:
    """Any method may raise `sqlite3.Error` or `OSError`, and works again when the disk does."""

    def __init__(self, folder: Path | None = None, limit_mb: float = DEFAULT_MB) -> None:
        self.folder = folder or user_state_path("kanedge") / "outbox"
        self._limit, self._lock = limit_mb * 1e6, threading.Lock()
        self._db: sqlite3.Connection | None = None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._db is None:
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._db = connect(self.folder / "outbox.db", _SCHEMA)
            yield self._db

    def close(self) -> None:
        with self._lock:
            if self._db:
                self._db.close()
            self._db = None

    def put(self, destination: str, items: Iterable[Item]) -> None:
        rows = [(destination, item.robot, item.id, item.kind, item.payload) for item in items]
        with self._open() as db, transaction(db):
            db.executemany(
                "INSERT INTO message (destination, robot, id, kind, payload) VALUES (?, ?, ?, ?, "
                "?)",
                rows,
            )
            self._shed(db)

    def _shed(self, db: sqlite3.Connection) -> None:
        oldest = "SELECT min(number) FROM message WHERE sent = ? AND kind = ?"
        for what, sent, kind in _SHED_ORDER:
            while db.execute("SELECT total(bytes) FROM tally").fetchone()[0] > self._limit:
                if not db.execute(
                    f"DELETE FROM message WHERE number = ({oldest})", (sent, kind)
                ).rowcount:
                    break
                db.execute(
                    "INSERT INTO shed VALUES (?, 1) ON CONFLICT (what) DO UPDATE SET messages = "
                    "messages + 1",
                    (what,),
                )

    def unsent(self, destination: str, most: int) -> list[Item]:
        """Results before masks, and the oldest first."""
        with self._open() as db:
            rows = db.execute(
                "SELECT robot, id, kind, payload FROM message WHERE destination = ? AND sent = 0"
                " ORDER BY kind, number LIMIT ?",
                (destination, most),
            )
            return [Item(robot, id, Kind(kind), payload) for robot, id, kind, payload in rows]

    def settle(
        self, destination: str, sent: Iterable[Key], again: Iterable[Key], stored: Iterable[Key]
    ) -> None:
        """Note what the broker took, what must go again, and what a collector has stored."""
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

    def shed(self) -> dict[str, int]:
        """Messages dropped at the size limit, since the outbox was made."""
        with self._open() as db:
            return {what: 0 for what, *_ in _SHED_ORDER} | dict(db.execute("SELECT * FROM shed"))
