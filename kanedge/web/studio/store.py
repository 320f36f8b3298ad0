"""The photos that a studio was given, and their results. It all ends with the process."""

import secrets
import sqlite3
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from kanedge.errors import InputError
from kanedge.io.photos import RAW_REFUSAL, RAW_SUFFIXES, is_our_output
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.web.prompts import Edit, Prompt, PromptHistory
from kanedge.web.studio.labelme import Labelled
from kanedge.web.studio.viewing import Outcome, Viewing

MAX_PHOTO_BYTES = 64 * 10**6
MAX_PHOTOS, MAX_BYTES = 5000, 8 * 10**9
_LONGEST_NAME = 1000
_THUMBNAIL, _SCREEN, _CAMERA = 160, 2560, 1280


@dataclass(frozen=True)
class Entry:
    name: str
    outcome: Outcome | None = None
    error: str | None = None
    thumbnail: bytes = b""
    bytes_held: int = 0
    revision: int = 0
    history: PromptHistory = field(default_factory=PromptHistory)
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def is_measured(self) -> bool:
        """Otherwise its mask says nothing, and least of all that the photo is clear."""
        return bool(self.outcome and self.outcome.reading and not self.outcome.reading.reason)

    def facts(self) -> dict[str, Any]:
        known = self.outcome.facts() if self.outcome else {}
        known["can_undo"] = self.history.is_edited
        shown = "id", "name", "error", "revision", "is_measured"
        return known | {key: getattr(self, key) for key in shown}


def _file_store() -> sqlite3.Connection:
    """An unnamed database spills to a private file that even a kill does not leave behind."""
    files = sqlite3.connect("", check_same_thread=False, isolation_level=None)
    files.execute("CREATE TABLE files (id TEXT PRIMARY KEY, content BLOB)")
    return files


class PhotoStore:
    """One photo is decoded at a time, which bounds memory however many pages are open."""

    def __init__(self, model: ImagePredictor, bit_depth: int | None = None) -> None:
        self.model, self.bit_depth, self._lock = model, bit_depth, threading.RLock()
        self._entries: dict[str, Entry] = {}
        self._last: tuple[Entry, Viewing] | None = None
        self._held = 0
        self._files = _file_store()

    def entries(self) -> list[Entry]:
        with self._lock:
            return list(self._entries.values())

    def entry(self, id: str) -> Entry:
        if not (entry := self._entries.get(id)):
            raise InputError("the studio no longer has that photo")
        return entry

    def _content(self, entry: Entry) -> bytes:
        query = "SELECT content FROM files WHERE id = ?"
        return self._files.execute(query, (entry.id,)).fetchone()[0]

    def _view(self, name: str, content: bytes, prompt: Prompt) -> Viewing:
        return Viewing(self.model, name, content, prompt, self.bit_depth)

    def _viewing(self, entry: Entry) -> Viewing:
        if not entry.outcome:
            raise InputError(str(entry.error))
        if not self._last or self._last[0] is not entry:
            self._last = entry, self._view(entry.name, self._content(entry), entry.outcome.prompt)
        return self._last[1]

    def _keep(self, entry: Entry, viewing: Viewing) -> Entry:
        thumbnail = viewing.picture("overlay", _THUMBNAIL)
        entry = replace(
            entry, outcome=viewing.outcome, thumbnail=thumbnail, revision=entry.revision + 1
        )
        self._entries[entry.id], self._last = entry, (entry, viewing)
        return entry

    def _check_room(self, name: str, needed: int) -> None:
        if not 0 < len(name) <= _LONGEST_NAME:
            raise InputError(f"a photo needs a name of at most {_LONGEST_NAME} characters")
        if len(self._entries) >= MAX_PHOTOS or self._held + needed > MAX_BYTES:
            raise InputError(
                f"the studio holds at most {MAX_PHOTOS} photos or {MAX_BYTES // 10**9} GB. "
                "Download the results and clear it, or use kanedge run."
            )

    def add(self, name: str, content: bytes, prompt: Prompt) -> Entry | None:
        """A file that cannot be read is listed as failed. Our own output in a folder gives None."""
        with self._lock:
            self._check_room(name, len(content))
            if PurePath(name).suffix.lower() in RAW_SUFFIXES:
                return self.add_failure(name, RAW_REFUSAL)
            try:
                if "/" in name and is_our_output(content):
                    return None
                viewing = self._view(name, content, prompt)
            except InputError as error:
                return self.add_failure(name, str(error).removeprefix("image: "))
            history = PromptHistory(steps=(Prompt(), prompt)) if prompt.boxes else PromptHistory()
            entry = Entry(name, bytes_held=len(content), history=history)
            self._files.execute("INSERT INTO files VALUES (?, ?)", (entry.id, content))
            self._held += len(content)
            return self._keep(entry, viewing)

    def add_failure(self, name: str, cause: str) -> Entry:
        with self._lock:
            self._check_room(name, 0)
            entry = Entry(name, error=cause)
            self._entries[entry.id] = entry
            return entry

    def edit(self, id: str, edit: Edit) -> Entry:
        """An edit that cannot be used changes nothing."""
        with self._lock:
            if not (entry := self.entry(id)).outcome:
                raise InputError(str(entry.error))
            history = entry.history.edited(edit, entry.outcome.size)
            viewing = self._view(entry.name, self._content(entry), history.prompt)
            return self._keep(replace(entry, history=history), viewing)

    def picture(self, id: str, layer: str) -> tuple[Entry, bytes]:
        with self._lock:
            entry = self.entry(id)
            return entry, self._viewing(entry).picture(layer, _SCREEN)

    def glance(self, content: bytes, prompt: Prompt, layer: str) -> tuple[Outcome, bytes]:
        """At a camera's frame, which is not kept."""
        with self._lock:
            viewing = self._view("camera", content, prompt)
            return viewing.outcome, viewing.picture(layer, _CAMERA)

    def labelled(self) -> Iterator[Labelled]:
        for id in [entry.id for entry in self.entries()]:
            with self._lock:
                entry = self._entries.get(id)
                if not (entry and entry.is_measured):
                    continue
                result = self._viewing(entry).result
                assert result is not None
                coarseness = result.mask.size / result.network_mask.size
                found = Labelled(entry.name, self._content(entry), result.mask, coarseness)
            yield found

    def remove(self, id: str) -> None:
        with self._lock:
            self._files.execute("DELETE FROM files WHERE id = ?", (self.entry(id).id,))
            self._held -= self._entries.pop(id).bytes_held
            self._last = None

    def clear(self) -> None:
        """A new store, since emptying the old one would write all of it again, and free no disk."""
        with self._lock:
            self._files.close()
            self._files, self._entries, self._held, self._last = _file_store(), {}, 0, None

    def close(self) -> None:
        with self._lock:
            self._files.close()
