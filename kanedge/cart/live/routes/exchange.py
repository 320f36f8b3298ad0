"""What the page sends and is sent, on either tab."""

from typing import Any, Literal

import cv2
from starlette.requests import Request

from kanedge.arrays import Size
from kanedge.cart.patients import Patient
from kanedge.cart.wording import DATUMS, ORIGINS, caution
from kanedge.errors import InputError
from kanedge.runtime.spec import Record
from kanedge.tasks.prompted.examination import Examination
from kanedge.tasks.prompted.prompts import prompts
from kanedge.web.prompts import PromptHistory


class Command(Record):
    """What the operator did, and to which picture."""

    view: str = ""
    frame: int = 0
    revision: int = -1
    operator: str = ""
    side: Literal["", "L", "R"] = ""

    @classmethod
    def of(cls, body: bytes) -> "Command":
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


def marks(history: PromptHistory, size: Size) -> dict[str, Any]:
    """The boxes as the model used them, which is also how an edit names one."""
    boxes, clicks = history.prompt.boxes, history.prompt.clicks
    used = [prompt.box for prompt in prompts(size, boxes, clicks)] if boxes else []
    return {"boxes": used, "clicks": clicks, "can_undo": history.is_edited}


def person(patient: Patient) -> dict[str, str | bool]:
    shown = ("name", "id", "birth_date", "sex", "accession", "description", "scheduled", "ordered")
    return {key: getattr(patient, key) for key in shown}
