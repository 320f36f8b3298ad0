"""Opening one of our SQLite files, and no one else's."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kanedge.errors import InputError


@dataclass(frozen=True)
class Schema:
    what: str
    application_id: int
    version: int
    statements: tuple[str, ...]
    erases: bool = False
    """Deleted rows leave no trace in the file. That rules out a write-ahead log."""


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


def connect(path: Path, schema: Schema, create: bool = True) -> sqlite3.Connection:
    if not create and not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    path.parent.mkdir(parents=True, exist_ok=True)
    db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
    try:
        if create and not any(_kind(db)):
            if schema.erases:
                db.execute("PRAGMA auto_vacuum = FULL")
            with transaction(db):
                if not any(_kind(db)):
                    for statement in schema.statements:
                        db.execute(statement)
                    db.execute(f"PRAGMA application_id = {schema.application_id}")
                    db.execute(f"PRAGMA user_version = {schema.version}")
        application, version, _ = _kind(db)
        if application != schema.application_id:
            raise InputError(f"{path} is not a kanedge {schema.what}")
        if version != schema.version:
            raise InputError(f"{path}: {schema.what} format {version} needs a newer kanedge")
        if schema.erases:
            db.execute("PRAGMA secure_delete = ON")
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
