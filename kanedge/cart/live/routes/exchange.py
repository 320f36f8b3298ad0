"""What the page sends and is sent, on either tab."""

from typing import Any

import cv2
from starlette.requests import Request

from kanedge.cart.patients import Patient
from kanedge.cart.wording import DATUMS, ORIGINS, caution
from kanedge.errors import InputError
from kanedge.tasks.prompted.examination import Examination
from kanedge.web.prompts import Prompt


class Order(Prompt):
    """What the operator did, and to which picture."""

    view: str = ""
    frame: int = 0
    revision: int = -1
    operator: str = ""

    @classmethod
    def of(cls, body: bytes) -> "Order":
        return cls.checked("the request", body)


def number(request: Request, name: str, usual: int) -> int:
    try:
        return int(request.query_params.get(name, usual))
    except ValueError:
        raise InputError(f"{name} must be a whole number") from None


def found(examination: Examination | None) -> dict[str, Any] | None:
    if not examination:
        return None
    lines = cv2.findContours(examination.mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    return examination.summary() | {
        "outlines": [line[:, 0].tolist() for line in lines],
        "cautions": [caution(mark) for mark in examination.marks],
        "datums": DATUMS,
        "box_from": ORIGINS[examination.origin],
    }


def person(patient: Patient) -> dict[str, str]:
    shown = ("name", "id", "birth_date", "accession", "description", "scheduled")
    return {key: getattr(patient, key) for key in shown}
