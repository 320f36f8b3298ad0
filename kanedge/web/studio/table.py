"""An store as the CSV that `kanedge run` prints."""

import io
from collections.abc import Sequence

from kanedge.io.frames import Failure
from kanedge.tasks.images.run import writers
from kanedge.web.studio.store import Entry


def csv_text(entries: Sequence[Entry], prompted: bool) -> str:
    write = writers.csv_rows(text := io.StringIO(), per_leaf=False, prompted=prompted)
    for entry in entries:
        reading = entry.outcome.reading if entry.outcome else None
        write(reading or Failure(entry.name, entry.error or "no box was drawn"))
    return text.getvalue()
