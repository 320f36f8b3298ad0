"""Choosing the patient, from the worklist or by typing."""

import secrets
from dataclasses import replace
from datetime import datetime

from starlette.requests import Request
from starlette.routing import Route

from kanedge.cart.live.routes.exchange import person
from kanedge.cart.live.session import LiveSession
from kanedge.cart.patients import Patient
from kanedge.cart.service import Cart
from kanedge.errors import InputError
from kanedge.runtime.spec import Record
from kanedge.web.server import route


class _Typed(Record):
    name: str
    id: str
    birth_date: str = ""
    sex: str = ""
    accession: str = ""
    edits: str = ""


def patient_routes(session: LiveSession, cart: Cart) -> list[Route]:
    # By keys that last for one listing, so that a changed worklist cannot shift a choice.
    listed: dict[str, Patient] = {}

    def worklist(*_: object) -> list[dict[str, str | bool]]:
        nonlocal listed
        listed = steps = {secrets.token_hex(6): patient for patient in cart.worklist()}
        return [person(patient) | {"key": key} for key, patient in steps.items()]

    def pick(request: Request, _: bytes) -> None:
        if not (patient := listed.get(request.path_params["key"])):
            raise InputError("the worklist has changed. Open it again.")
        session.choose(replace(patient, started=datetime.now()))

    def typed(_: Request, body: bytes) -> dict[str, int]:
        form = _Typed.checked("the patient", body)
        patient = Patient.typed(**form.model_dump(exclude={"edits"}))
        return {"filed_before": session.choose(patient, form.edits)}

    return [
        route("GET /api/worklist", worklist),
        route("POST /api/worklist/{key}", pick),
        route("PUT /api/patient", typed),
        route("DELETE /api/patient", lambda *_: session.choose(None)),
    ]
