"""The survey database: each result once, however often it is delivered."""

import sqlite3
import time
from pathlib import Path

from kanedge.fleet.messages import MaskMessage, Severity
from kanedge.io.database import Schema, connect, transaction

_EARLIEST = 1_262_304_000  # 2010. A clock that reads less was never set.
_DAY = 86_400

_SCHEMA = Schema(
    "survey",
    0x6B616E53,
    1,
    (
        "CREATE TABLE results (id TEXT NOT NULL UNIQUE, robot TEXT NOT NULL, time REAL NOT NULL,"
        " robot_time REAL NOT NULL, received REAL NOT NULL, lat REAL, lon REAL, x REAL, y REAL,"
        " origin TEXT, fix_age_s REAL, severity_pct REAL, basis TEXT, grade TEXT,"
        " lesion_count INTEGER, quality TEXT NOT NULL, reason TEXT, model TEXT NOT NULL,"
        " source TEXT NOT NULL, frame INTEGER, width INTEGER, height INTEGER)",
        "CREATE TABLE masks (id TEXT PRIMARY KEY, png BLOB NOT NULL)",
    ),
)


def open_survey(path: Path, create: bool = False) -> sqlite3.Connection:
    return connect(path, _SCHEMA, create)


def _row(r: Severity, now: float) -> tuple[object, ...]:
    stamp, p = r.time.timestamp(), r.position
    when = stamp if _EARLIEST < stamp < now + _DAY else now
    where = (p.lat, p.lon, p.x, p.y, p.origin, p.age_s) if p else (None,) * 6
    found = (r.severity_pct, r.basis, r.grade, r.lesion_count, " ".join(r.quality), r.reason)
    return (
        r.id,
        r.robot,
        when,
        stamp,
        now,
        *where,
        *found,
        r.model,
        r.source,
        r.frame,
        r.width,
        r.height,
    )


def store(db: sqlite3.Connection, results: list[Severity], masks: list[MaskMessage]) -> int:
    """All are on disk when this returns. Gives the number of results that were new."""
    now = time.time()
    with transaction(db):
        db.executemany("INSERT OR IGNORE INTO masks VALUES (?, ?)", ((m.id, m.png) for m in masks))
        rows = (_row(result, now) for result in results)
        return max(
            0, db.executemany(f"INSERT OR IGNORE INTO results VALUES ({'?,' * 21}?)", rows).rowcount
        )
