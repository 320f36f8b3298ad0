"""Boxes and clicks, in pixels of the upright image, and the edits that pages make to them.

The server keeps each image's prompt. A page sends only what the user did, so neither a reload
nor a second page can overwrite earlier work.
"""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, model_validator

from kanedge.arrays import Box, Size
from kanedge.errors import InputError
from kanedge.runtime.spec import Record
from kanedge.tasks.prompted.examination import Origin
from kanedge.tasks.prompted.prompts import prompts

_Pixel = Annotated[int, Field(ge=-(10**6), le=10**6)]
_NUMBERS = {"box": 4, "add": 4, "remove": 4, "include": 2, "exclude": 2, "undo": 0}
_MOST_STEPS = 64


class Edit(Record):
    """`box` starts afresh with one box, `add` adds one, and `remove` names one by its corners."""

    action: Literal["box", "add", "remove", "include", "exclude", "undo"]
    points: tuple[_Pixel, ...] = ()

    @model_validator(mode="after")
    def _is_whole(self) -> "Edit":
        if len(self.points) != _NUMBERS[self.action]:
            raise ValueError(f"{self.action} takes {_NUMBERS[self.action]} numbers")
        return self


class Prompt(Record):
    boxes: tuple[tuple[_Pixel, _Pixel, _Pixel, _Pixel], ...] = Field(default=(), max_length=16)
    clicks: tuple[tuple[_Pixel, _Pixel, bool], ...] = Field(default=(), max_length=32)
    """True is inside the lesion."""

    def _without(self, shown: tuple[int, ...], size: Size) -> "Prompt":
        """Its clicks inside go with a box, or they would stretch another."""
        used = prompts(size, self.boxes, self.clicks) if self.boxes else []
        if not (gone := next((one for one in used if one.box == shown), None)):
            raise InputError("that lesion has changed since it was shown. Look at it again.")
        boxes = tuple(box for box, one in zip(self.boxes, used, strict=True) if one is not gone)
        clicks = [click for click in self.clicks if not (click[2] and click in gone.clicks)]
        return Prompt(boxes=boxes, clicks=tuple(clicks) if boxes else ())

    def edited(self, edit: Edit, size: Size) -> "Prompt":
        if edit.action == "remove":
            return self._without(edit.points, size)
        changed = {} if edit.action == "box" else self.model_dump()
        if edit.action in ("box", "add"):
            changed["boxes"] = (*changed.get("boxes", ()), edit.points)
        elif self.boxes:
            changed["clicks"] = (*self.clicks, (*edit.points, edit.action == "include"))
        else:
            raise InputError("draw a box first")
        return Prompt.checked("the prompt", changed)


class PromptHistory(Record):
    """One image's prompt, and those before it, for Undo."""

    steps: tuple[Prompt, ...] = (Prompt(),)
    first_origin: Origin = "operator"

    @classmethod
    def starting(cls, boxes: Iterable[Box], origin: Origin) -> "PromptHistory":
        return cls(steps=(Prompt(boxes=tuple(boxes)),), first_origin=origin)

    @property
    def prompt(self) -> Prompt:
        return self.steps[-1]

    @property
    def is_edited(self) -> bool:
        return len(self.steps) > 1

    @property
    def origin(self) -> Origin:
        return "operator" if self.is_edited else self.first_origin

    def edited(self, edit: Edit, size: Size) -> "PromptHistory":
        first, *later = self.steps
        if edit.action != "undo":
            later = [*later, self.prompt.edited(edit, size)][-_MOST_STEPS:]
        elif later:
            later.pop()
        return PromptHistory(steps=(first, *later), first_origin=self.first_origin)
