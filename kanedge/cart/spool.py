"""The cart's private folder: received images, their examinations, and the queue to the PACS.

One database holds all three, so an image leaves and its results join the queue in one step.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydicom import Dataset

from kanedge.cart.outgoing import Kind, queued
from kanedge.cart.received import Received
from kanedge.errors import InputError
from kanedge.io.database import Schema, transaction
from kanedge.io.queue import TABLES, Queue, add

_REMEMBERED_SECONDS = 30 * 86400
_SCHEMA = Schema(
    "spool",
    0x6B616E43,
    1,
    (
        *TABLES,
        "CREATE TABLE image (id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, bytes INTEGER,"
        " touched REAL, patient_name TEXT, patient_id TEXT, received REAL, frames INTEGER,"
        " width INTEGER, height INTEGER, frame INTEGER, revision INTEGER NOT NULL DEFAULT 0,"
        " summary TEXT, error TEXT, masks BLOB)",
        "CREATE INDEX to_examine ON image (revision, touched)",
        "CREATE INDEX to_count ON image (bytes, error)",  # It spares `usage` reading the masks.
        # So that an image which a scanner sends again is not filed again.
        "CREATE TABLE filed (digest BLOB PRIMARY KEY, until REAL NOT NULL)",
        "CREATE INDEX to_forget ON filed (until)",
    ),
    erases=True,
)
_COLUMNS = (
    "id, patient_name, patient_id, received, frames, width, height, frame, revision, summary, error"
)
_GONE = "that image has been filed or rejected"
STALE = "the result has changed since it was shown. Look at it again."


def _received(row: Any) -> Received:
    id, name, patient, received, frames, width, height, frame, revision, summary, error = row
    size, summary = (width, height), json.loads(summary or "null")
    return Received(id, name, patient, received, frames, size, frame, revision, summary, error)


def _claim(folder: Path) -> FileLock:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (folder / "spool.db").exists() and set(os.listdir(folder)) - {"lost+found"}:
        raise InputError(f"{folder} holds other files. The spool needs a folder of its own.")
    folder.chmod(0o700)
    (folder / "spool.db").touch(0o600)
    turn = FileLock(folder / "spool.lock", mode=0o600, thread_local=False)
    try:
        turn.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another cart is using {folder}. Give this one --spool-dir.") from None
    return turn


class Spool(Queue):
    """It drops nothing to make room. One cart at a time may use it."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, _SCHEMA, Kind)
        self._turn = _claim(folder)
        with self._open() as db:
            kept = {id for (id,) in db.execute("SELECT id FROM image")}
        for path in folder.glob("[0-9a-f]" * 32 + ".dcm"):
            if path.stem not in kept:  # A kill left it half received, or half erased.
                path.unlink()
        for note in folder.glob("[0-9a-f]" * 32 + ".stored"):
            self.delivered(note.stem)

    def delivered(self, id: str) -> None:
        """Erase a result that the PACS has stored.

        That takes long enough for a kill to fall in it and cause a repeat. A note is quicker.
        """
        note = self.folder / f"{id}.stored"
        with suppress(OSError):  # On a full disk, erasing is what makes room.
            note.touch(0o600)
        with self._open() as db, transaction(db):
            db.execute("DELETE FROM message WHERE id = ?", (id,))
        note.unlink(missing_ok=True)

    def set_aside(self, destination: str, kind: int) -> None:
        """All of one kind, until `send_again`."""
        with self._open() as db, transaction(db):
            db.execute(
                "UPDATE message SET sent = 1 WHERE destination = ? AND sent = 0 AND kind = ?",
                (destination, kind),
            )

    def close(self) -> None:
        super().close()
        self._turn.release()

    def path(self, id: str) -> Path:
        return self.folder / f"{id}.dcm"

    def admit(self, image: Received, identity: bytes) -> bool:
        """Take over its file, which is on disk already. False if it is a repeat."""
        digest, size = hashlib.sha256(identity).digest(), self.path(image.id).stat().st_size
        patient = image.patient_name, image.patient_id
        facts = image.received, image.frames, *image.size, image.frame
        # SQLite syncs this folder when it makes its journal, which saves the file's name too.
        with self._open() as db, transaction(db):
            db.execute("DELETE FROM filed WHERE until < ?", (time.time(),))
            if db.execute("SELECT 1 FROM filed WHERE digest = ?", (digest,)).fetchone():
                return False
            added = db.execute(
                "INSERT OR IGNORE INTO image VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL,"
                " NULL, NULL)",
                (image.id, digest, size, image.received, *patient, *facts),
            )
            return added.rowcount > 0

    def _select(self, condition: str, *values: Any) -> list[Received]:
        with self._open() as db:
            return [
                *map(_received, db.execute(f"SELECT {_COLUMNS} FROM image {condition}", values))
            ]

    def images(self, most: int | None = None) -> list[Received]:
        return self._select("ORDER BY rowid LIMIT ?", -1 if most is None else most)

    def next_to_examine(self) -> Received | None:
        return next(iter(self._select("WHERE revision = 0 ORDER BY touched LIMIT 1")), None)

    def next_untouched_since(self, then: float) -> Received | None:
        # A time ahead of now means that the clock was set back.
        ready = "revision > 0 AND error IS NULL AND touched NOT BETWEEN ? AND ? + 60"
        found = self._select(f"WHERE {ready} LIMIT 1", then, time.time())
        return next(iter(found), None)

    def image(self, id: str) -> tuple[Received, bytes | None]:
        """With its examination's masks."""
        with self._open() as db:
            row = db.execute(f"SELECT {_COLUMNS}, masks FROM image WHERE id = ?", (id,)).fetchone()
        if not row:
            raise InputError(_GONE)
        return _received(row[:-1]), row[-1]

    def revise(self, image: Received, masks: bytes | None) -> None:
        """Store the revision after the one that is there."""
        changes = image.frame, json.dumps(image.summary), image.error, masks, time.time()
        with self._open() as db, transaction(db):
            if not db.execute(
                "UPDATE image SET frame = ?, summary = ?, error = ?, masks = ?, touched = ?,"
                " revision = revision + 1 WHERE id = ? AND revision + 1 = ?",
                (*changes, image.id, image.revision),
            ).rowcount:
                raise InputError(STALE)

    def file(self, destination: str, made: Iterable[Dataset], image: Received | None) -> None:
        """Queue results. Their received image goes, if that revision of it is still the last."""
        items = list(map(queued, made))
        with self._open() as db, transaction(db):
            if image:
                if not db.execute(
                    "INSERT INTO filed SELECT digest, ? FROM image WHERE id = ? AND revision = ?",
                    (time.time() + _REMEMBERED_SECONDS, image.id, image.revision),
                ).rowcount:
                    raise InputError(STALE)
                db.execute("DELETE FROM image WHERE id = ?", (image.id,))
            add(db, destination, items)
        if image:
            self.path(image.id).unlink(missing_ok=True)

    def erase(self, id: str) -> None:
        with self._open() as db, transaction(db):
            if not db.execute("DELETE FROM image WHERE id = ?", (id,)).rowcount:
                raise InputError(_GONE)
        self.path(id).unlink(missing_ok=True)

    def usage(self) -> tuple[int, int, float]:
        """The images that wait, those of them that failed, and the megabytes held."""
        with self._open() as db:
            return db.execute(
                "SELECT count(*), count(error),"
                " (total(bytes) + (SELECT total(bytes) FROM tally)) / 1e6 FROM image"
            ).fetchone()
