"""A robot's queue, which sheds at its size limit. Several processes may share one."""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

from platformdirs import user_state_path

from kanedge.io.database import Schema
from kanedge.io.queue import TABLES, Item, Queue, add

DEFAULT_MB = 512.0
_SCHEMA = Schema(
    "outbox",
    0x6B616E4F,
    1,
    (
        *TABLES,
        "CREATE INDEX to_shed ON message (sent, kind, number)",
        "CREATE TABLE shed (what TEXT PRIMARY KEY, messages INTEGER NOT NULL)",
    ),
)


class Kind(IntEnum):
    """In the order of sending. The name is the topic's last level."""

    severity = 0
    mask = 1
    signal = 2


_SHED_ORDER = (
    ("sent", 1, Kind.mask),
    ("sent", 1, Kind.severity),
    ("masks", 0, Kind.mask),
    ("results", 0, Kind.severity),
    ("results", 0, Kind.signal),
)


class Outbox(Queue):
    def __init__(self, folder: Path | None = None, limit_mb: float = DEFAULT_MB) -> None:
        super().__init__(folder or user_state_path("kanedge") / "outbox", _SCHEMA, Kind)
        self._limit = limit_mb * 1e6

    def put(self, destination: str, items: Iterable[Item]) -> None:
        items = list(items)
        with self._open() as db, self._writing(db, items):
            add(db, destination, items)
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

    def shed(self) -> dict[str, int]:
        """Messages dropped at the size limit, since the outbox was made."""
        with self._open() as db:
            return {what: 0 for what, *_ in _SHED_ORDER} | dict(db.execute("SELECT * FROM shed"))
