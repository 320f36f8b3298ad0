"""A bounded, varied set of the frames that a robot's model was least sure of, to train on."""

import logging
import queue
import secrets
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from kanedge.arrays import Array, Rgb
from kanedge.io.database import Schema, connect, transaction
from kanedge.io.frames import Frame, fitted
from kanedge.io.queue import DISK_FAULTS
from kanedge.io.resize import copy_of, squash

DEFAULT_COUNT, MOST = 200, 2000
_SCHEMA = Schema(
    "set of frames",
    0x6B616E46,
    1,
    (
        "CREATE TABLE frames (name TEXT PRIMARY KEY, model TEXT NOT NULL, doubt REAL NOT NULL,"
        " fetched INTEGER NOT NULL, look BLOB NOT NULL)",
        "CREATE TABLE photos (name TEXT PRIMARY KEY, jpeg BLOB NOT NULL)",
    ),
)
_SIDE, _MOST_BYTES = 1280, 600_000  # In base 64, a frame must fit in one message.
_LEAST_DOUBT = 0.002
_SAME, _UNLIKE = 3.0, 20.0  # RMS differences between two thumbnails, in 8-bit CIELAB.
_FADED = 0.25  # What is left of a doubt once the frame is fetched, or the model replaced.
_LEAST_FREE_BYTES = 100_000_000  # Results come first on a disk that is filling.


@dataclass(frozen=True)
class _Offer:
    name: str
    model: str
    doubt: float
    rgb: Rgb


def _thumbnail(rgb: Rgb) -> bytes:
    return cv2.cvtColor(squash(rgb, (8, 8)), cv2.COLOR_RGB2LAB).tobytes()


def _jpeg(rgb: Rgb) -> bytes:
    tries = (simplejpeg.encode_jpeg(rgb, q, colorsubsampling="420") for q in (92, 75, 50, 10))
    return next(jpeg for jpeg in tries if len(jpeg) <= _MOST_BYTES)


def _priorities(doubts: Array, thumbnails: Array) -> Array:
    """Each frame's doubt, less by as much as it resembles a more doubtful one. A copy's is 0."""
    order = np.argsort(-doubts, kind="stable")
    points = thumbnails[order].astype(np.float32)
    lengths = np.square(points).sum(1)
    squares = lengths[:, None] + lengths - 2 * points @ points.T
    squares[np.triu_indices(len(order))] = np.inf
    gaps = np.sqrt(squares.min(1).clip(0) / thumbnails.shape[1])
    found = np.empty(len(order))
    found[order] = doubts[order] * np.where(gaps < _SAME, 0, np.minimum(1, gaps / _UNLIKE))
    return found


class HardFrames:
    """They are in `frames.db`, beside the outbox. Several processes may share that."""

    def __init__(self, folder: Path, count: int = DEFAULT_COUNT) -> None:
        self._path, self._count = folder / "frames.db", count
        self._threshold = "", 0.0
        """A model, and the doubt that its next frame needs to have any chance."""
        self._offers: queue.Queue[_Offer | None] = queue.Queue(4)
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(connect(self._path, _SCHEMA)) as db:
            yield db

    def offer(self, frame: Frame, doubt: float, model: str, camera: str = "") -> None:
        """A file waits for the disk. A camera does not, and its frame is passed over."""
        threshold = self._threshold[1] if self._threshold[0] == model else 0
        if (
            not self._count
            or doubt <= max(threshold, _LEAST_DOUBT)
            or (frame.live and self._offers.full())
        ):
            return
        rgb = frame.photo.rgb if frame.preview is None else frame.preview
        size = fitted(frame.photo.size, min(_SIDE, max(rgb.shape[:2])))
        when = time.strftime("%Y%m%d-%H%M%S", time.gmtime(frame.taken))
        name = "-".join(filter(None, (camera, when, secrets.token_hex(4))))
        self._offers.put(_Offer(name, model, doubt, copy_of(squash(rgb, size))))

    def _work(self) -> None:
        said = None
        while offer := self._offers.get():
            try:
                with self._open() as db, transaction(db):
                    self._consider(db, offer)
            except DISK_FAULTS as error:
                if said != (said := str(error)):
                    logging.getLogger("kanedge").warning("Doubtful frames are not kept: %s", error)

    def _consider(self, db: sqlite3.Connection, offer: _Offer) -> None:
        if shutil.disk_usage(self._path.parent).free < _LEAST_FREE_BYTES:
            raise OSError("the disk is nearly full")
        rows = db.execute(
            f"SELECT name, doubt * iif(fetched OR model != ?, {_FADED}, 1), look FROM frames",
            (offer.model,),
        ).fetchall()
        names, doubts, thumbnails = zip(
            *rows, (offer.name, offer.doubt, _thumbnail(offer.rgb)), strict=True
        )
        found = _priorities(
            np.array(doubts), np.frombuffer(b"".join(thumbnails), np.uint8).reshape(len(names), -1)
        )
        best = [index for index in np.argsort(-found, kind="stable")[: self._count] if found[index]]
        dropped = set(names) - {names[index] for index in best}
        for table in ("frames", "photos"):
            db.executemany(f"DELETE FROM {table} WHERE name = ?", [(name,) for name in dropped])
        if offer.name not in dropped:
            row = offer.name, offer.model, offer.doubt, thumbnails[-1]
            db.execute("INSERT INTO frames VALUES (?, ?, ?, 0, ?)", row)
            db.execute("INSERT INTO photos VALUES (?, ?)", (offer.name, _jpeg(offer.rgb)))
        self._threshold = offer.model, float(found[best[-1]]) if len(best) == self._count else 0

    def names(self) -> list[str]:
        """The most doubtful first."""
        if not self._path.exists():
            return []
        with self._open() as db:
            return [name for (name,) in db.execute("SELECT name FROM frames ORDER BY doubt DESC")]

    def fetch(self, name: str) -> bytes:
        """Its JPEG, or nothing if it has been replaced. It stays, but is now the first to go."""
        with self._open() as db:
            row = db.execute("SELECT jpeg FROM photos WHERE name = ?", (name,)).fetchone()
            with suppress(sqlite3.OperationalError):  # A full disk still gives up its frames.
                db.execute("UPDATE frames SET fetched = 1 WHERE name = ?", (name,))
        self._threshold = "", 0.0
        return row[0] if row else b""

    def close(self) -> None:
        self._offers.put(None)
        self._thread.join()
