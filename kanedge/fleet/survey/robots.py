"""What the survey knows of the robots and of other surveys, and what it may be missing."""

import json
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from kanedge.errors import InputError
from kanedge.fleet.broker import Received
from kanedge.fleet.messages import Message, State, Stats, Status, SurveySize, Values
from kanedge.fleet.survey.store import DAY

REPORTS: dict[str, type[Message]] = {"status": Status, "state": State, "stats": Stats}
_MOST_ROBOTS, _MOST_BYTES = 10_000, 20_000
_LOST, _LOST_EARLIER = "not_recorded", "not_recorded_in_earlier_runs"


@dataclass(frozen=True)
class Robot:
    name: str
    online: bool
    state: State
    stats: Values
    seen: float | None

    @property
    def dropped(self) -> int:
        """Results that it measured and no survey will get."""
        return sum(_count(self.stats, key) for key in ("shed_results", _LOST, _LOST_EARLIER))


def _count(values: Values, key: str) -> int:
    return count if isinstance(count := values.get(key), int) else 0


def _with_earlier_losses(db: sqlite3.Connection, robot: str, stats: Stats) -> Stats:
    """A full disk cannot keep its own count, so a node's starts again with each run."""
    row = db.execute("SELECT stats FROM robots WHERE robot = ?", (robot,)).fetchone()
    last = json.loads((row and row[0]) or "{}").get("values", {})
    before = _count(last, _LOST)
    now = _count(stats.values, _LOST) if _LOST in stats.values else before
    losses = {_LOST: now, _LOST_EARLIER: _count(last, _LOST_EARLIER) + before * (now < before)}
    return stats.model_copy(update={"values": stats.values | losses})


def note_report(db: sqlite3.Connection, message: Received) -> None:
    """Keep a robot's status, state or stats in place of its last."""
    *_, robot, kind = message.topic.split("/")
    if len(message.payload) > _MOST_BYTES:
        raise InputError(f"{kind}: larger than {_MOST_BYTES} bytes")
    report = REPORTS[kind].checked(kind, message.payload)
    if isinstance(report, Stats):
        report = _with_earlier_losses(db, unquote(robot), report)
    db.execute(
        "INSERT OR IGNORE INTO robots (robot) SELECT ? WHERE"
        f" coalesce((SELECT max(rowid) FROM robots), 0) < {_MOST_ROBOTS}",
        (unquote(robot),),
    )
    db.execute(
        f"UPDATE robots SET {kind} = ?, seen = coalesce(?, seen) WHERE robot = ?",
        (report.encoded().decode(), None if message.retained else time.time(), unquote(robot)),
    )


def robots(db: sqlite3.Connection) -> list[Robot]:
    return [
        Robot(
            name,
            json.loads(status or "{}").get("online", False),
            State.checked("state", state or "{}"),
            json.loads(stats or "{}").get("values", {}),
            seen,
        )
        for name, status, state, stats, seen in db.execute("SELECT * FROM robots ORDER BY robot")
    ]


def note_other_survey(db: sqlite3.Connection, message: Received) -> None:
    """A retained size is from before we listened, so what it has grown by was missed."""
    size = SurveySize.checked("survey", message.payload)
    db.execute(
        "INSERT INTO other_surveys VALUES (:id, :name, :results, :results * :away)"
        " ON CONFLICT (survey) DO UPDATE SET name = :name, results = :results,"
        " missed = missed + max(0, :results - results) * :away",
        {"id": message.topic.split("/")[-2], "away": message.retained, **size.model_dump()},
    )


def survey_warnings(db: sqlite3.Connection) -> Iterator[str]:
    """Sentences on what the survey lacks, or may have wrong."""
    for name, missed in db.execute(
        "SELECT name, missed FROM other_surveys WHERE missed"
        " AND survey NOT IN (SELECT survey FROM identity)"
    ).fetchall():
        yield (
            f"Up to {missed:,} results went to the survey {name} while this one was not "
            "collecting. Robots do not send them again. "
            "To map them, give `kanedge report` both files."
        )
    for robot in robots(db):
        if robot.dropped:
            yield (
                f"{robot.name} has dropped {robot.dropped:,} results that no collector had stored, "
                "because its outbox or disk was full."
            )
    for name, count, lead in db.execute(
        "SELECT robot, count(*), max(time - received) FROM results"
        f" WHERE time > received + {DAY} GROUP BY robot"
    ).fetchall():
        yield (
            f"{count:,} results of {name} are dated up to {lead / DAY:,.0f} days after they "
            "arrived. They keep those dates. Check its clock and the collector's."
        )
