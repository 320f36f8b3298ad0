"""The live tab: the newest frame, commands about it, and calibration."""

import secrets
import time
from typing import Any

from pydantic import Field
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kanedge.cart.live.calibration import Line
from kanedge.cart.live.routes.exchange import Command, found, marks, number, person
from kanedge.cart.live.session import STALE_S, LiveSession
from kanedge.cart.validation import millimetres
from kanedge.errors import InputError
from kanedge.io.dicom.tags import scale_aspect
from kanedge.runtime.spec import Record
from kanedge.web.prompts import Edit
from kanedge.web.server import packet, route
from kanedge.web.studio.pictures import jpeg

_HEARTBEAT_S = 0.25


class _Drawn(Record):
    ends: tuple[float, ...]
    mm: float | str

    def line(self) -> Line:
        return Line.checked("the line", {"ends": self.ends, "mm": millimetres(str(self.mm))})


class _Lines(Record):
    screen: str
    lines: tuple[_Drawn, ...] = Field(min_length=1, max_length=2)


def live_routes(session: LiveSession) -> list[Route]:
    held = ""  # The screen last given out. Lines that were drawn on an earlier one may be wrong.

    def live(request: Request, _: bytes) -> Response:
        now = session.watch(number(request, "after", -1), _HEARTBEAT_S)
        facts: dict[str, Any] = {
            "version": now.version,
            "frozen": now.frozen,
            "absence": now.absence,
            "patient": person(now.patient) if now.patient else None,
            "visit": now.patient and now.patient.study_uid,
            "confirmed": now.confirmed,
            "filed": now.filed,
            "scale": now.scale_state,
            "view": None,
        }
        if view := now.view:
            size = view.rgb.shape[1], view.rgb.shape[0]
            facts |= {"view": view.id, "size": size, "aspect": scale_aspect(view.regions)}
            facts |= {"found": found(view.examination), "note": view.note}
            facts |= marks(view.prompt_history, size)
            if view.regions and (scale := view.regions[0].scale):
                facts["depth_mm"] = scale.mm_per_px[1] * len(view.rgb)
            facts["still"] = time.monotonic() - view.arrived > STALE_S
        new = view and view.id != request.query_params.get("have")
        return Response(packet(facts, view.jpeg if view and new else b""))

    def edit(_: Request, body: bytes) -> None:
        session.edit(Command.of(body).view, Edit.checked("the request", body))

    def accept(_: Request, body: bytes) -> None:
        command = Command.of(body)
        session.accept(command.view, command.operator, command.side)

    def screen(*_: object) -> Response:
        nonlocal held
        rgb, held = session.begin_calibration(), secrets.token_hex(6)
        return Response(packet({"screen": held, "size": rgb.shape[1::-1]}, jpeg(rgb)))

    def calibrate(_: Request, body: bytes) -> None:
        if (given := _Lines.checked("the calibration", body)).screen != held:
            raise InputError("another page has begun to calibrate. Cancel, and calibrate again.")
        session.calibrate([drawn.line() for drawn in given.lines])

    return [
        route("GET /api/live", live),
        route("POST /api/live/edit", edit),
        route("POST /api/live/confirm", lambda _, body: session.confirm(Command.of(body).view)),
        route("POST /api/live/freeze", lambda _, body: session.freeze(Command.of(body).view)),
        route("POST /api/live/resume", lambda *_: session.resume()),
        route("POST /api/live/accept", accept),
        route("POST /api/live/reject", lambda _, body: session.reject(Command.of(body).view)),
        route("POST /api/live/screen", screen),
        route("POST /api/live/calibration", calibrate),
    ]
