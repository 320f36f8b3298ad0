"""Boxes and clicks as a page sends them, in pixels of the upright image."""

from typing import Annotated

from pydantic import Field

from kanedge.runtime.spec import Record

Pixel = Annotated[int, Field(ge=-(10**6), le=10**6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]


class Prompt(Record):
    boxes: tuple[Box, ...] = Field((), max_length=16)
    clicks: tuple[tuple[Pixel, Pixel, bool], ...] = Field((), max_length=32)
    """True is inside the lesion."""
