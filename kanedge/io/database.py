"""Opening one of our SQLite files, and no one else's."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError

_PAGES_A_STEP = 4
_AT_EACH_COMMIT = 1


@dataclass(frozen=True)
class Schema:
    what: str
    application_id: int
    version: int
    statements: tuple[str, ...]
    erases: bool = False
    """Deleted rows leave no trace in the file after `release`. That rules out a write-ahead log."""
    migrations: tuple[tuple[str, ...], ...] = ()
    """The statements that lead from version 1 to 2, from 2 to 3, and so on."""


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Takes the write lock first, so that two processes queue. It is on disk when it ends."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield db


def _kind(db: sqlite3.Connection) -> tuple[int, int, int]:
    return db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()


def migrate(db: sqlite3.Connection, schema: Schema) -> None:
    """Bring an earlier version up to date, wholly or not at all."""
    if _kind(db)[1] < schema.version:
        with transaction(db):
            for statements in schema.migrations[_kind(db)[1] - 1 :]:
                for statement in statements:
                    db.execute(statement)
            db.execute(f"PRAGMA user_version = {schema.version}")


def connect(
    path: Path, schema: Schema, create: bool = True, exclusive: bool = False
) -> sqlite3.Connection:
    """An earlier version opens as it is, since a full disk may have no room to `migrate` it.

    `exclusive` keeps other processes out, and so needs no disk for the log's shared index.
    """
    if not create and not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        if exclusive:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
        if create and not any(_kind(db)):
            if schema.erases:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            with transaction(db):
                if not any(_kind(db)):
                    for statement in schema.statements:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {schema.application_id}")
                    db.execute(f"PRAGMA user_version = {schema.version}")
        application, version, _ = _kind(db)
        if application != schema.application_id:
            raise InputError(f"{path} is not a kanedge {schema.what}")
        if not 0 < version <= schema.version:
            raise InputError(f"{path}: {schema.what} format {version} needs a newer kanedge")
        if schema.erases:
            # Zeroing whole pages would journal them, which takes room. `release` cuts them off.
            db.execute("PRAGMA secure_delete = FAST")
            db.execute("PRAGMA synchronous = EXTRA")
        elif create:
            # It fails at once while another process makes the same change, which then holds.
            with suppress(sqlite3.OperationalError):
                db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
    except BaseException:
        db.close()
        raise
    return db


def pragma(db: sqlite3.Connection, name: str) -> int:
    return db.execute(f"PRAGMA {name}").fetchone()[0]


def release(db: sqlite3.Connection) -> None:
    """Give the disk back the pages that deletions freed, as far as it has room to do so."""
    for pages in (0, _PAGES_A_STEP):  # 0 is all at once.
        with suppress(sqlite3.OperationalError):
            if pragma(db, "auto_vacuum") == _AT_EACH_COMMIT:
                db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            while pragma(db, "auto_vacuum") and pragma(db, "freelist_count"):
                db.executescript(f"PRAGMA incremental_vacuum({pages})")
