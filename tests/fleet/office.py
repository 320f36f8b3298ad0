"""A collector on a thread of the test's own."""

import sqlite3
import threading
from contextlib import closing, contextmanager
from pathlib import Path

from kanedge.fleet.broker import broker_at
from kanedge.fleet.survey.collector import Collector
from tests.waiting import until


@contextmanager
def collecting(url, group=None, out="survey.db", **access):
    collector, stop = Collector(broker_at(url, **access), Path(out), group), threading.Event()
    thread = threading.Thread(target=collector.run, args=(stop,))
    thread.start()
    try:
        until(lambda: collector.collecting)
        yield collector
    finally:
        stop.set()
        thread.join()


def stored(table="results", survey="survey.db"):
    with closing(sqlite3.connect(survey, timeout=60)) as db:
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
