"""The collector's live page: each robot's state, and the map as it fills."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from kanedge.fleet.survey.collector import Collector
from kanedge.fleet.survey.details import Details, jpeg_of, png_of
from kanedge.fleet.survey.robots import robots
from kanedge.fleet.survey.sites import SURVEY_DAYS, read_sites
from kanedge.fleet.survey.store import read_surveys
from kanedge.fleet.survey.view import TEMPLATES, page_values
from kanedge.web.server import route, serving

_FILES = Path(__file__).with_name("page")
_REST = 4
"""After drawing the maps, so many times as long is left to the collector."""


class _Maps:
    """Drawn when a page asks, and only if the survey has changed."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._version, self._html, self._due = "", "", 0.0

    def newer_than(self, version: str | None) -> dict[str, str]:
        with self._lock:
            if (start := time.monotonic()) >= self._due and self._redraw():
                self._due = time.monotonic() + _REST * (time.monotonic() - start)
            return (
                {} if version == self._version else {"version": self._version, "maps": self._html}
            )

    def _redraw(self) -> bool:
        with closing(read_surveys([self._path])) as db:
            tables = "results", "masks", "pictures", "signals"
            counts = [db.execute(f"SELECT max(rowid) FROM {t}").fetchone()[0] for t in tables]
            counts += db.execute("SELECT total(missed) FROM other_surveys").fetchone()
            version = "-".join(map(str, [*counts, sum(robot.dropped for robot in robots(db))]))
            if version == self._version:
                return False
            found = read_sites(db)
            urls = "/pictures/{}".format, "/masks/{}".format
            values = page_values(db, found, Details(db, found.sites), SURVEY_DAYS, *urls)
            self._version, self._html = version, TEMPLATES.get_template("maps.html").render(values)
            return True


@contextmanager
def office(
    collector: Collector,
    host: str = "127.0.0.1",
    port: int | None = None,
    tls: tuple[Path, Path] | None = None,
) -> Iterator[str]:
    """Serve the page, and yield its URL. It only reads."""
    maps = _Maps(collector.path)

    def fleet(*_: object) -> dict[str, Any]:
        with closing(read_surveys([collector.path])) as db:
            table = TEMPLATES.get_template("robots.html").render(robots=robots(db), now=time.time())
        state = {"state": collector.state, "collecting": collector.collecting}
        return {"title": collector.name, "robots": table, **state}

    def image(request: Request, _: bytes) -> Response:
        read, kind = (png_of, "png") if request.url.path.startswith("/masks") else (jpeg_of, "jpeg")
        with closing(read_surveys([collector.path])) as db:
            content = read(db, request.path_params["id"])
        return Response(content, 200 if content else 404, media_type=f"image/{kind}")

    routes = [
        route("GET /api/fleet", fleet),
        route("GET /api/maps", lambda request, _: maps.newer_than(request.query_params.get("has"))),
        route("GET /pictures/{id}", image),
        route("GET /masks/{id}", image),
        Mount("/office", StaticFiles(directory=_FILES)),
    ]
    with serving(_FILES / "office.html", routes, host, port, tls=tls) as url:
        yield url
