"""A robot's queue, which sheds at its size limit. Several processes may share one."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from platformdirs import user_state_path

from kanedge.io.database import Schema, migrate
from kanedge.io.queue import TABLES, Item, Queue, add

DEFAULT_MB = 512.0
_BY_ROBOT = "CREATE INDEX by_robot ON message (destination, sent, robot, kind, number)"
_SCHEMA = Schema(
    "outbox",
    0x6B616E4F,
    2,
    (*TABLES, _BY_ROBOT, "CREATE TABLE shed (what TEXT PRIMARY KEY, messages INTEGER NOT NULL)"),
    migrations=(("DROP INDEX to_shed", _BY_ROBOT),),
)
"""Format 1 holds no pictures."""


class Kind(IntEnum):
    """The name is the topic's last level."""

    severity = 0
    mask = 1
    signal = 2
    picture = 3


RESULT_KINDS = Kind.severity, Kind.signal
# A subscriber may have what was sent, so of each kind that goes first. No collector has any of it.
_SHED_ORDER = [
    (what, sent, kind)
    for what, kinds in (
        ("masks", [Kind.mask]),
        ("pictures", [Kind.picture]),
        ("results", RESULT_KINDS),
    )
    for sent in (1, 0)
    for kind in kinds
]


def default_folder() -> Path:
    return user_state_path("kanedge") / "outbox"


class Outbox(Queue):
    def __init__(self, folder: Path | None = None, limit_mb: float = DEFAULT_MB) -> None:
        """The limit is on each destination's backlog."""
        super().__init__(folder or default_folder(), _SCHEMA, Kind)
        self._limit = limit_mb * 1e6

    def put(self, destination: str, items: Iterable[Item]) -> Counter[str]:
        """Gives how many masks, pictures and results were dropped to make room."""
        items = list(items)
        with self._open() as db:
            migrate(db, self._schema)  # Only now, so that a full disk still drains.
            with self._writing(db, items):
                add(db, destination, items)
                return self._shed(db, destination)

    def robots(self, destination: str) -> list[str]:
        """Those that have unsent messages, found with one look in the index for each."""
        found = [""]
        with self._open() as db:
            if self.free_bytes() > self._limit:  # Format 1 lacks that index, and is slow to drain.
                with suppress(sqlite3.OperationalError):
                    migrate(db, self._schema)
            query = (
                f"SELECT min(robot) FROM {self._messages}"
                " WHERE destination = ? AND sent = 0 AND robot > ?"
            )
            while robot := db.execute(query, (destination, found[-1])).fetchone()[0]:
                found.append(robot)
        return found[1:]

    def _shed(self, db: sqlite3.Connection, destination: str) -> Counter[str]:
        size = "SELECT total(bytes) FROM tally WHERE destination = ?"
        oldest = "SELECT min(number) FROM message WHERE destination = ? AND sent = ? AND kind = ?"
        dropped: Counter[str] = Counter()
        for what, sent, kind in _SHED_ORDER:
            while db.execute(size, (destination,)).fetchone()[0] > self._limit:
                erase = f"DELETE FROM message WHERE number = ({oldest})"
                if not db.execute(erase, (destination, sent, kind)).rowcount:
                    break
                dropped[what] += 1
        db.executemany(
            "INSERT INTO shed VALUES (?, ?) ON CONFLICT (what)"
            " DO UPDATE SET messages = messages + excluded.messages",
            dropped.items(),
        )
        return dropped

    def shed(self) -> dict[str, int]:
        """Messages dropped at the size limit, since the outbox was made."""
        with self._open() as db:
            return {what: 0 for what, *_ in _SHED_ORDER} | dict(db.execute("SELECT * FROM shed"))
