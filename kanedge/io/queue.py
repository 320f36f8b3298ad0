"""Messages on disk, from before they are sent until their destination has stored them.

A robot's outbox and a cart's spool are both one of these. Each message is addressed to a
destination, and goes nowhere else.

A full disk refuses new messages, and never stops the sending of old ones. Erasing a message
itself takes a little room, so the queue leaves some free. Where something else has taken that,
changes are held in memory, count as made, and are written when there is room again.
"""

import shutil
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from kanedge.errors import KanedgeError
from kanedge.io.database import Schema, connect, pragma, release, transaction

UNADDRESSED = ""
"""The destination of what was recorded with none set. The first to be set takes it over."""
DISK_FAULTS = (sqlite3.Error, OSError, KanedgeError)
_ROW = 200  # bytes that a message takes beyond its payload
_HEADROOM = 256_000  # bytes that are left free, for the journal of an erasure
_NEARLY_FULL = 16_000_000  # bytes, below which the write-ahead log is kept empty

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
_IN_MEMORY = (
    "PRAGMA temp_store = MEMORY",
    # The changes that the disk has yet to take. No destination means erased.
    "CREATE TEMP TABLE unwritten (number INTEGER PRIMARY KEY, destination TEXT, sent INTEGER)",
    "CREATE TEMP VIEW changed AS SELECT number, robot, id, kind, payload,"
    " iif(u.sent IS NULL, m.destination, u.destination) AS destination,"
    " coalesce(u.sent, m.sent) AS sent FROM message m LEFT JOIN unwritten u USING (number)",
)
_BY_KEY = "id = ? AND kind = ? AND +destination = ?"
Key = tuple[str, IntEnum]


class DiskFull(KanedgeError):
    pass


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


def _count_changes(db: sqlite3.Connection) -> int:
    return db.execute("SELECT count(*) FROM unwritten").fetchone()[0]


def _write_changes(db: sqlite3.Connection, most: int) -> int:
    """Gives how many were written. Erasures go first, since they make room."""
    changes = db.execute(
        "SELECT destination, sent, number FROM unwritten ORDER BY destination LIMIT ?", (most,)
    ).fetchall()
    erased = [(number,) for destination, _, number in changes if destination is None]
    with transaction(db):
        db.executemany("DELETE FROM message WHERE number = ?", erased)
        db.executemany(
            "UPDATE message SET destination = ?, sent = ? WHERE number = ?", changes[len(erased) :]
        )
        db.executemany("DELETE FROM unwritten WHERE number = ?", (c[2:] for c in changes))
    return len(changes)


class Queue:
    """Any method may raise one of `DISK_FAULTS`, and works again when the disk does."""

    def __init__(self, folder: Path, schema: Schema, kinds: type[IntEnum]) -> None:
        self.folder, self._schema, self._kinds = folder, schema, kinds
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._exclusive, self._next_try = False, 0.0
        self.unwritten = 0
        """How many changes are held in memory, because the disk will not take them."""

    def _connect(self) -> sqlite3.Connection:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self.folder / f"{self._schema.what}.db"
        try:
            db, self._exclusive = connect(path, self._schema), False
        except sqlite3.OperationalError:
            db, self._exclusive = connect(path, self._schema, exclusive=True), True
        for statement in _IN_MEMORY:
            db.execute(statement)
        self._free_room(db)
        return db

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self._db and self.unwritten and time.monotonic() >= self._next_try:
                self._catch_up(self._db)
            if self._db and self._exclusive and not self.unwritten:
                self._db.close()
                self._db = None
            self._db = self._db or self._connect()
            yield self._db

    def free_bytes(self) -> int:
        """How much more of the disk the queue may take."""
        return shutil.disk_usage(self.folder).free - _HEADROOM

    def _free_room(self, db: sqlite3.Connection) -> None:
        if self._schema.erases:
            release(db)
        elif self.free_bytes() < _NEARLY_FULL:
            with suppress(sqlite3.OperationalError):
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _writing(self, db: sqlite3.Connection, items: Iterable[Item] = ()) -> Iterator[None]:
        """A transaction that will add `items`."""
        if size := sum(len(item.payload) + _ROW for item in items):
            reused = pragma(db, "freelist_count") * pragma(db, "page_size")
            logged = 0 if self._schema.erases else size
            if size + logged > self.free_bytes() + min(reused, size + _HEADROOM // 2):
                raise DiskFull(f"the {self._schema.what}'s disk is full")
        try:
            with transaction(db):
                yield
        finally:
            self._free_room(db)

    def _catch_up(self, db: sqlite3.Connection) -> None:
        """In one step, or else in steps small enough for the room that there is."""
        most = self.unwritten = _count_changes(db)
        while most and self.unwritten:
            try:
                self.unwritten -= _write_changes(db, most)
            except sqlite3.OperationalError:
                most = max(1, most // 16) if most > 1 else 0
            self._free_room(db)
        self._next_try = time.monotonic() + 1

    @property
    def _messages(self) -> str:
        """The view has no index to go by, so it is used only when it must be."""
        return "changed" if self.unwritten else "message"

    def _change(self, *changes: tuple[str | None, bool, str, Iterable[tuple[Any, ...]]]) -> None:
        """Each is the new destination or None to erase, `sent`, a condition and its values."""
        with self._open() as db:
            for destination, sent, condition, rows in changes:
                db.executemany(
                    "INSERT OR REPLACE INTO unwritten"
                    f" SELECT number, ?, ? FROM {self._messages} WHERE {condition}",
                    ((destination, sent, *row) for row in rows),
                )
            if self.unwritten:
                self.unwritten = _count_changes(db)
            else:
                self._catch_up(db)

    def close(self) -> None:
        with self._lock:
            if self._db:
                with suppress(*DISK_FAULTS):
                    self._catch_up(self._db)
                self._db.close()
            self._db, self.unwritten = None, 0

    def unsent(
        self, destination: str, most: int, kind: IntEnum | None = None, robot: str | None = None
    ) -> list[Item]:
        """By kind, and then the oldest first."""
        wanted = {"destination": destination, "sent": 0, "kind": kind, "robot": robot}
        only = " AND ".join(f"{name} = :{name}" for name in wanted if wanted[name] is not None)
        with self._open() as db:
            rows = db.execute(
                "SELECT robot, id, kind, payload FROM message WHERE number IN (SELECT number"
                f" FROM {self._messages} WHERE {only} ORDER BY kind, number LIMIT :most)"
                " ORDER BY kind, number",
                wanted | {"most": most},
            )
            return [
                Item(robot, id, self._kinds(kind), payload) for robot, id, kind, payload in rows
            ]

    def settle(
        self, destination: str, sent: Iterable[Key], again: Iterable[Key], stored: Iterable[Key]
    ) -> None:
        """Note what went without being stored, what must go again, and what has been stored."""
        self._change(
            (destination, True, _BY_KEY, [(*key, destination) for key in sent]),
            (destination, False, _BY_KEY, [(*key, destination) for key in again]),
            (None, False, _BY_KEY, [(*key, destination) for key in stored]),
        )

    def send_again(self, destination: str) -> None:
        self._change((destination, False, "destination = ? AND sent = 1", [(destination,)]))

    def readdress(self, old: str, new: str) -> None:
        self._change((new, False, "destination = ?", [(old,)]))

    def backlogs(self) -> list[Backlog]:
        with self._open() as db:
            each = f"SELECT destination, sent, 1 AS messages, length(payload) + {_ROW} AS bytes"
            counts = f"({each} FROM changed WHERE destination IS NOT NULL)"
            rows = db.execute(
                "SELECT destination, sum(messages * (1 - sent)), sum(messages * sent),"
                f" sum(bytes) / 1e6 FROM {counts if self.unwritten else 'tally'}"
                " GROUP BY destination HAVING sum(messages)"
            )
            return [Backlog(*row) for row in rows]

    def backlog(self, destination: str) -> Backlog:
        found = (backlog for backlog in self.backlogs() if backlog.destination == destination)
        return next(found, Backlog(destination, 0, 0, 0))
