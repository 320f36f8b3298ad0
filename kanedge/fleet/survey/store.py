"""The survey database: each result once, however often it is delivered."""

import json
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from kanedge.fleet.messages import MaskMessage, PictureMessage, Severity, SignalMessage
from kanedge.io.database import Schema, connect, migrate, pragma, transaction

Stored = Severity | MaskMessage | PictureMessage | SignalMessage
DAY = 86_400
_EARLIEST, _LATEST = 1_262_304_000, 4_102_444_800  # 2010 and 2100. Other clocks were never set.
_AGREEMENT_SECONDS = 600
_json = json.JSONEncoder(ensure_ascii=False).encode

# Two clocks that disagree do not say which is wrong, and the robot's keeps its results in order.
# Only a result that arrives hours later, at the time that it states, proves a date impossible.
_REDATE = (
    f"UPDATE results SET time = received WHERE time > {{0}} + {DAY} AND received < {{0}} - 6 * 3600"
)
_RESTORE_DATES = (
    f"UPDATE results SET time = robot_time WHERE robot_time BETWEEN time + 1 AND {_LATEST}",
    _REDATE.format(
        "(SELECT max(received) FROM results"
        f" WHERE abs(received - robot_time) < {_AGREEMENT_SECONDS})"
    ),
)
_VERSION_1 = (
    "CREATE TABLE results (id TEXT NOT NULL UNIQUE, robot TEXT NOT NULL, time REAL NOT NULL,"
    " robot_time REAL NOT NULL, received REAL NOT NULL, lat REAL, lon REAL, x REAL, y REAL,"
    " origin TEXT, fix_age_s REAL, severity_pct REAL, basis TEXT, grade TEXT,"
    " lesion_count INTEGER, quality TEXT NOT NULL, reason TEXT, model TEXT NOT NULL,"
    " source TEXT NOT NULL, frame INTEGER, width INTEGER, height INTEGER)",
    "CREATE TABLE masks (id TEXT PRIMARY KEY, png BLOB NOT NULL)",
)
_ADDED = (
    "error_m REAL, camera TEXT, leaf_pct REAL, leaf_cm2 REAL, lesion_cm2 REAL,"
    " severity_by_class TEXT, grade_limits TEXT"
)
_TO_VERSION_2 = (
    *(f"ALTER TABLE results ADD COLUMN {column}" for column in _ADDED.split(",")),
    "CREATE INDEX by_time ON results (time)",
    "CREATE TABLE pictures (id TEXT PRIMARY KEY, why TEXT NOT NULL, jpeg BLOB NOT NULL)",
    "CREATE TABLE signals (id TEXT NOT NULL UNIQUE, robot TEXT NOT NULL, time REAL NOT NULL,"
    " model TEXT NOT NULL, source TEXT NOT NULL, row INTEGER, start INTEGER, end INTEGER,"
    " score REAL, threshold REAL, anomaly INTEGER, error TEXT)",
    # The last that each robot has said, as JSON.
    "CREATE TABLE robots (robot TEXT PRIMARY KEY, status TEXT, state TEXT, stats TEXT, seen REAL)",
    "CREATE TABLE identity (survey TEXT NOT NULL)",
    "INSERT INTO identity VALUES (lower(hex(randomblob(8))))",
    "CREATE TABLE other_surveys (survey TEXT PRIMARY KEY, name TEXT NOT NULL,"
    " results INTEGER NOT NULL, missed INTEGER NOT NULL)",
    *_RESTORE_DATES,
)
_SCHEMA = Schema("survey", 0x6B616E53, 2, _VERSION_1 + _TO_VERSION_2, migrations=(_TO_VERSION_2,))


def open_survey(path: Path, create: bool = False) -> sqlite3.Connection:
    """To add to. An earlier format is brought up to date."""
    db = connect(path, _SCHEMA, create)
    migrate(db, _SCHEMA)
    return db


def read_surveys(paths: Sequence[Path]) -> sqlite3.Connection:
    """One view of them all, with each result once. No file is changed, whatever its format."""
    db = connect(paths[0], _SCHEMA, create=False)
    if len(paths) > 1 or pragma(db, "user_version") < _SCHEMA.version:
        db.close()
        db = sqlite3.connect("", isolation_level=None)  # A file that SQLite deletes on closing.
        for statement in _SCHEMA.statements:
            db.execute(statement)
        for path in paths:
            _copy(path, db)
        for statement in _RESTORE_DATES:
            db.execute(statement)
    db.execute("BEGIN")  # A collector may go on adding to it.
    return db


def _copy(path: Path, db: sqlite3.Connection) -> None:
    with closing(connect(path, _SCHEMA, create=False)) as source, transaction(db):
        source.execute("BEGIN")
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type='table'").fetchall():
            theirs = {row[1] for row in source.execute(f"PRAGMA table_info({table})")}
            ours = db.execute(f"PRAGMA table_info({table})")
            if columns := [f'"{row[1]}"' for row in ours if row[1] in theirs]:
                names, marks = ", ".join(columns), ", ".join("?" * len(columns))
                rows = source.execute(f"SELECT {names} FROM {table}")
                db.executemany(f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({marks})", rows)


def _result_row(r: Severity, now: float) -> tuple[object, ...]:
    stamp, p = r.time.timestamp(), r.position
    return (
        *(r.id, r.robot, stamp if _EARLIEST < stamp < _LATEST else now, stamp, now),
        *((p.lat, p.lon, p.x, p.y, p.origin, p.age_s) if p else (None,) * 6),
        *(r.severity_pct, r.basis, r.grade, r.lesion_count, " ".join(r.quality), r.reason),
        *(r.model, r.source, r.frame, r.width, r.height),
        *(p and p.error_m, r.camera, r.leaf_pct, r.leaf_cm2, r.lesion_cm2),
        *(_json(value) if value else None for value in (r.severity_by_class, r.grade_limits)),
    )


def _row(m: Stored, now: float) -> tuple[str, tuple[object, ...]]:
    """Its table, and its values in the order of the columns."""
    match m:
        case Severity():
            return "results", _result_row(m, now)
        case MaskMessage():
            return "masks", (m.id, m.png)
        case PictureMessage():
            return "pictures", (m.id, m.why, m.jpeg)
        case SignalMessage():
            window = m.row, m.start, m.end, m.score, m.threshold, m.anomaly, m.error
            return "signals", (m.id, m.robot, m.time.timestamp(), m.model, m.source, *window)


def store(db: sqlite3.Connection, messages: Sequence[Stored]) -> int:
    """All are on disk when this returns. Gives the number of results and scores that were new."""
    now, new = time.time(), 0
    tables: dict[str, list[tuple[object, ...]]] = {}
    for table, row in (_row(message, now) for message in messages):
        tables.setdefault(table, []).append(row)
    stamps = (m.time.timestamp() for m in messages if isinstance(m, Severity))
    with transaction(db):
        for table, rows in tables.items():
            insert = f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * len(rows[0]))})"
            new += db.executemany(insert, rows).rowcount * (table in ("results", "signals"))
        if any(abs(stamp - now) < _AGREEMENT_SECONDS for stamp in stamps):
            db.execute(_REDATE.format(":now"), {"now": now})
    return new
