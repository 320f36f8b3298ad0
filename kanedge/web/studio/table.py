"""The stored photos as the CSV that `kanedge run` prints."""

import io
from collections.abc import Sequence

from kanedge import tasks
from kanedge.errors import Failure
from kanedge.runtime.spec import Spec
from kanedge.web.studio.store import Entry


def csv_text(entries: Sequence[Entry], spec: Spec) -> str:
    write = tasks.of(spec).module("readings").Readings().writer("csv", text := io.StringIO())
    for entry in entries:
        reading = entry.outcome.reading if entry.outcome else None
        write(reading or Failure(entry.name, entry.error or "no box was drawn"))
    return text.getvalue()
