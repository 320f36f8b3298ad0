"""A `.db3` file. rosbags would miss what an interrupted recorder left in the write-ahead log."""

import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from kanedge.io.bags.messages import Message, Topic

MAGIC = b"SQLite format 3\0"
LOGS = ("-wal", "-journal")
_MOST_LOST = 1000  # rows one after another, beyond which the rest of the table is taken for lost


def _settled(path: Path, stack: ExitStack) -> tuple[Path, bool]:
    """The file, or a copy that SQLite may repair, and whether it ends inside a page."""
    with path.open("rb") as file:
        stated = int.from_bytes(file.read(18)[16:], "big")
    spare = (size := path.stat().st_size) % (stated if stated > 1 else 65536)
    logs = [log for end in LOGS if (log := Path(f"{path}{end}")).is_file() and log.stat().st_size]
    if not logs and not spare:
        return path, False
    folder = Path(stack.enter_context(TemporaryDirectory()))
    for part in (path, *logs):
        shutil.copyfile(part, folder / part.name)
    os.truncate(folder / path.name, size - spare)  # SQLite would fill the page with zeros.
    return folder / path.name, bool(spare)


class Database:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        file, cut = _settled(path, stack)
        address = file.resolve().as_uri() + "?immutable=1" * (file == path)
        database = sqlite3.connect(address, uri=True, check_same_thread=False)
        self._database = stack.enter_context(closing(database))
        # This lets it read a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema = ON")
        rows = database.execute("SELECT id, name, type FROM topics")
        topics = {key: Topic(*row) for key, *row in rows}
        self.faults = ["cut short"] * cut
        self._rows = sorted((ns, key, topics[t]) for key, t, ns in self._scan() if t in topics)
        self.counts = Counter(topic for *_, topic in self._rows)
        self.start_ns = self._rows[0][0] if self._rows else 0

    def _scan(self) -> Iterator[tuple[int, int, int]]:
        """After a fault it goes a row at a time, so as to lose none that is near it."""
        query = "SELECT id, topic_id, timestamp FROM messages WHERE id >= ? ORDER BY id LIMIT ?"
        wanted, lost, batch = 0, 0, 1000
        while lost < _MOST_LOST:
            try:
                if not (rows := self._database.execute(query, (wanted, batch)).fetchall()):
                    return
            except sqlite3.DatabaseError:
                self.faults = self.faults or ["cut short or damaged, and messages are missing"]
                wanted, lost, batch = wanted + (batch == 1), lost + 1, 1
            else:
                wanted, lost = max(wanted, rows[-1][0]) + 1, 0
                yield from rows

    def _stored(self, key: int) -> bytes | None:
        try:
            found = self._database.execute("SELECT data FROM messages WHERE id = ?", (key,))
            return next(found, [None])[0]
        except sqlite3.DatabaseError:
            return None

    def messages(self, topics: Collection[Topic]) -> Iterator[Message]:
        rows = (row for row in self._rows if row[2] in topics)
        held = None
        for ns, key, topic in rows:
            message = Message(topic, ns, self._stored(key))
            if held:
                yield _doubted(held) if message.content is None else held
            held = message
        if held:
            yield _doubted(held) if self.faults else held


def _doubted(message: Message) -> Message:
    """Zeros that took the next message may have begun in this one."""
    return message._replace(content=None) if (message.content or b"")[-8:] == bytes(8) else message
