"""The cart's private folder: received images, their examinations, and the queue to the PACS.

One database holds all three, so an image leaves and its results join the queue in one step.
"""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydicom import Dataset

from kanedge.cart.outgoing import Kind, queued
from kanedge.cart.received import Digests, ExaminedFrame, ReceivedImage
from kanedge.errors import InputError
from kanedge.io.database import Schema, migrate
from kanedge.io.queue import TABLES, DiskFull, Item, Key, Queue, add

_REMEMBERED_SECONDS = 30 * 86400
_FRAMES = (
    "CREATE TABLE frame (image TEXT NOT NULL, number INTEGER NOT NULL, lesions INTEGER NOT NULL,"
    " summary TEXT NOT NULL, masks BLOB NOT NULL, history TEXT, PRIMARY KEY (image, number))",
    "CREATE TRIGGER erase_frames AFTER DELETE ON image BEGIN"
    " DELETE FROM frame WHERE image = old.id; END",
    "CREATE INDEX image_by_instance ON image (instance)",
    "CREATE INDEX filed_by_instance ON filed (instance)",
)
_TO_VERSION_2 = (
    "ALTER TABLE image ADD COLUMN instance BLOB",
    "ALTER TABLE image ADD COLUMN resent INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE filed ADD COLUMN instance BLOB",
    *_FRAMES,
    "INSERT INTO frame SELECT id, frame, json_array_length(summary, '$.lesions'), summary, masks,"
    " NULL FROM image WHERE masks IS NOT NULL",
    "ALTER TABLE image DROP COLUMN summary",
    "ALTER TABLE image DROP COLUMN masks",
)
_SCHEMA = Schema(
    "spool",
    0x6B616E43,
    2,
    (
        *TABLES,  # A message that is `sent` awaits the PACS's commitment.
        "CREATE TABLE image (id TEXT PRIMARY KEY, digest BLOB NOT NULL UNIQUE, bytes INTEGER,"
        " touched REAL, patient_name TEXT, patient_id TEXT, received REAL, frames INTEGER,"
        " width INTEGER, height INTEGER, frame INTEGER, revision INTEGER NOT NULL DEFAULT 0,"
        " error TEXT, instance BLOB, resent INTEGER NOT NULL DEFAULT 0)",
        "CREATE INDEX to_examine ON image (revision, touched)",
        "CREATE INDEX to_count ON image (bytes, error)",
        # So that an image which a scanner sends again is not filed again.
        "CREATE TABLE filed (digest BLOB PRIMARY KEY, until REAL NOT NULL, instance BLOB)",
        "CREATE INDEX to_forget ON filed (until)",
        *_FRAMES,
    ),
    erases=True,
    migrations=(_TO_VERSION_2,),
)
_IMAGES = (
    "SELECT id, patient_name, patient_id, received, frames, width, height, frame, revision,"
    " touched, error, resent, (SELECT total(lesions) FROM frame WHERE image = id) FROM image"
)
_GONE = "that image has already been filed, rejected or replaced"
STALE = "the result has changed since it was shown. Look at it again."


def _received(row: Any) -> ReceivedImage:
    if not row:
        raise InputError(_GONE)
    id, name, patient, received, frames, width, height, frame, revision, touched, error = row[:-2]
    state = frame, revision, touched, error, bool(row[-2]), int(row[-1])
    return ReceivedImage(id, name, patient, received, frames, (width, height), *state)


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
        self._notes: list[str] = []
        try:
            # A new spool on a full disk is made later, and has nothing to tidy.
            with suppress(sqlite3.OperationalError):
                self._tidy()
        except BaseException:
            self.close()
            raise

    def _tidy(self) -> None:
        with self._open() as db:
            kept = {id for (id,) in db.execute("SELECT id FROM image")}
        for path in self.folder.glob("[0-9a-f]" * 32 + ".dcm"):
            if path.stem not in kept:  # A kill left it half received, or half erased.
                path.unlink()
        self.delivered([note.stem for note in self.folder.glob("[0-9a-f]" * 32 + ".stored")])

    @contextmanager
    def _inbox(self) -> Iterator[sqlite3.Connection]:
        """The queue is the same in every version, and so drains before there is room for this."""
        try:
            with self._open() as db:
                migrate(db, self._schema)
                yield db
        except sqlite3.OperationalError as error:
            raise DiskFull(f"the spool cannot be written ({error})") from None

    def keys(self, destination: str, sent: bool) -> list[Key]:
        """By kind, and then the oldest first."""
        with self._open() as db:
            rows = db.execute(
                f"SELECT id, kind FROM {self._messages} WHERE destination = ? AND sent = ?"
                " ORDER BY kind, number",
                (destination, sent),
            )
            return [(id, Kind(kind)) for id, kind in rows]

    def item(self, key: Key, sent: bool) -> Item | None:
        """None if it is erased, or is no longer in that state."""
        with self._open() as db:
            row = db.execute(
                f"SELECT payload FROM {self._messages}"
                " WHERE id = ? AND kind = ? AND sent = ? AND destination IS NOT NULL",
                (*key, sent),
            )
            return next((Item("", *key, payload) for (payload,) in row.fetchall()), None)

    def delivered(self, ids: list[str]) -> None:
        """Erase results that the PACS has.

        That takes long enough for a kill to fall in it and cause a repeat, and on a full disk it
        is put off. An empty file as a note is quicker, and takes no room.
        """
        for id in ids:
            with suppress(OSError):
                (self.folder / f"{id}.stored").touch(0o600)
        self._change((None, False, "id = ?", [(id,) for id in ids]))
        with self._lock:
            self._notes += ids
            while self._notes and not self.unwritten:
                (self.folder / f"{self._notes.pop()}.stored").unlink(missing_ok=True)

    def has_unwritten(self) -> bool:
        """Under the lock, since `unwritten` also counts a change that is just being written."""
        with self._lock:
            return self.unwritten > 0

    def close(self) -> None:
        super().close()
        self._turn.release()

    def path(self, id: str) -> Path:
        return self.folder / f"{id}.dcm"

    def admit(self, image: ReceivedImage, digests: Digests) -> bool:
        """Take over its file, which is on disk already. False if it is a repeat.

        It replaces a waiting image of which it is a correction.
        """
        size, instance = self.path(image.id).stat().st_size, digests.instance
        patient = image.patient_name, image.patient_id
        facts = image.received, image.frames, *image.size, image.frame
        # SQLite syncs this folder when it makes its journal, which saves the file's name too.
        with self._inbox() as db, self._writing(db):
            db.execute("DELETE FROM filed WHERE until < ?", (time.time(),))
            known = "SELECT digest FROM filed UNION ALL SELECT digest FROM image"
            repeats = f"SELECT count(*) FROM ({known}) WHERE digest IN (?, ?)"
            if db.execute(repeats, digests.whole).fetchone()[0]:
                return False
            earlier = db.execute("SELECT id FROM image WHERE instance = ?", (instance,)).fetchall()
            db.executemany("DELETE FROM image WHERE id = ?", earlier)
            # A return to an earlier version is a correction too. SQLite lets this key be null.
            db.execute("UPDATE filed SET digest = NULL WHERE instance = ?", (instance,))
            db.execute(
                "INSERT INTO image VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL, ?,"
                " EXISTS (SELECT 1 FROM filed WHERE instance = ?))",
                (image.id, digests.whole[0], size, image.received, *patient, *facts)
                + (instance,) * 2,
            )
        for (id,) in earlier:
            self.path(id).unlink(missing_ok=True)
        return True

    def _select(self, condition: str, *values: Any) -> list[ReceivedImage]:
        with self._inbox() as db:
            return [*map(_received, db.execute(f"{_IMAGES} {condition}", values))]

    def images(self, most: int | None = None) -> list[ReceivedImage]:
        return self._select("ORDER BY rowid LIMIT ?", -1 if most is None else most)

    def next_to_examine(self) -> ReceivedImage | None:
        return next(iter(self._select("WHERE revision = 0 ORDER BY touched LIMIT 1")), None)

    def next_untouched_since(self, then: float) -> ReceivedImage | None:
        # A time ahead of now means that the clock was set back.
        ready = "revision > 0 AND error IS NULL AND touched NOT BETWEEN ? AND ? + 60"
        found = self._select(f"WHERE {ready} LIMIT 1", then, time.time())
        return next(iter(found), None)

    def image(self, id: str) -> ReceivedImage:
        with self._inbox() as db:
            return _received(db.execute(f"{_IMAGES} WHERE id = ?", (id,)).fetchone())

    def examined(self, id: str) -> tuple[ReceivedImage, dict[int, ExaminedFrame]]:
        """An image and its examined frames, all of one revision."""
        with self._inbox() as db:
            image = _received(db.execute(f"{_IMAGES} WHERE id = ?", (id,)).fetchone())
            rows = db.execute(
                "SELECT number, summary, masks, history FROM frame WHERE image = ? ORDER BY number",
                (id,),
            ).fetchall()
        return image, {number: ExaminedFrame.unpacked(*rest) for number, *rest in rows}

    def revise(self, image: ReceivedImage, work: ExaminedFrame | None = None) -> None:
        """Store it as the revision after its own, with `work` on its `frame`."""
        frame = (len(work.examination.lesions), *work.packed()) if work else None
        with self._inbox() as db, self._writing(db):
            if not db.execute(
                "UPDATE image SET frame = ?, error = ?, touched = ?, revision = revision + 1"
                " WHERE id = ? AND revision = ?",
                (image.frame, image.error, image.touched, image.id, image.revision),
            ).rowcount:
                raise InputError(STALE)
            if frame:
                row = image.id, image.frame, *frame
                db.execute("INSERT OR REPLACE INTO frame VALUES (?, ?, ?, ?, ?, ?)", row)

    def file(self, destination: str, made: Iterable[Dataset], image: ReceivedImage | None) -> None:
        """Queue results. Their received image goes, if that revision of it is still the last."""
        items = list(map(queued, made))
        with self._inbox() as db, self._writing(db, items):
            if image:
                if not db.execute(
                    "INSERT INTO filed SELECT digest, ?, instance FROM image"
                    " WHERE id = ? AND revision = ?",
                    (time.time() + _REMEMBERED_SECONDS, image.id, image.revision),
                ).rowcount:
                    raise InputError(STALE)
                db.execute("DELETE FROM image WHERE id = ?", (image.id,))
            add(db, destination, items)
        if image:
            self.path(image.id).unlink(missing_ok=True)

    def erase(self, id: str) -> None:
        """On a full disk its file goes first, to make room for the rest."""
        path = self.path(self.image(id).id)
        if self.free_bytes() < 0:
            path.unlink(missing_ok=True)
        with self._inbox() as db, self._writing(db):
            if not db.execute("DELETE FROM image WHERE id = ?", (id,)).rowcount:
                raise InputError(_GONE)
        path.unlink(missing_ok=True)

    def usage(self) -> tuple[int, int, float]:
        """The images that wait, those of them that failed, and the megabytes held."""
        with self._open() as db:
            return db.execute(
                "SELECT count(*), count(error),"
                " (total(bytes) + (SELECT total(bytes) FROM tally)) / 1e6 FROM image"
            ).fetchone()
