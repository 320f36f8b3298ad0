"""What travels over MQTT. Every payload is JSON with a `schema` version."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from kanedge.io.position import Position
from kanedge.runtime.spec import Record

MAX_PAYLOAD = 1 << 20  # bytes
ResultId = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
_Word = Annotated[str, Field(max_length=128)]
_Count = Annotated[int, Field(ge=0, le=2**31)]


class Message(Record):
    model_config = ConfigDict(use_attribute_docstrings=True)

    version: Literal[1] = Field(default=1, alias="schema")

    def encoded(self) -> bytes:
        return self.model_dump_json(by_alias=True).encode()


class Severity(Message):
    """PREFIX/ROBOT/severity: one recorded frame."""

    id: ResultId
    """Random, so that neither a cloned disk nor a wrong clock can repeat one."""
    robot: _Word
    time: AwareDatetime
    position: Position | None
    model: _Word
    source: Annotated[str, Field(max_length=4096)]
    frame: _Count | None = None
    width: _Count
    height: _Count
    severity_pct: Annotated[float, Field(ge=0, le=100)] | None
    basis: _Word | None
    grade: _Word | None
    lesion_count: _Count | None
    reason: Annotated[str, Field(max_length=512)] | None = None
    quality: Annotated[tuple[_Word, ...], Field(max_length=16)] = ()
    """Marks such as blurred. A marked result stays out of the survey's averages."""


class MaskMessage(Message):
    """PREFIX/ROBOT/mask: the mask of the result with this id."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: ResultId
    png: bytes
    """Class indices over the whole frame at the network's size, in URL-safe base 64."""


class SignalMessage(Message):
    """PREFIX/ROBOT/signal: one window of a signal. It holds no sample, and no file's name."""

    id: ResultId
    robot: _Word
    time: AwareDatetime
    """When it was scored."""
    model: _Word
    """A digest of the model."""
    source: _Word
    """A random alias of the file, which `kanedge run` prints beside its name."""
    row: _Count | None
    start: _Count | None
    end: _Count | None
    """Samples of a recording, from 0, the end excluded."""
    score: float | None
    threshold: float | None
    anomaly: bool | None
    error: _Word | None
    """Why there is no score: flat, missing samples, no beat, unreadable or unusable file."""


class Receipt(Message):
    """PREFIX/ROBOT/receipt: what a collector has on disk."""

    severity: tuple[ResultId, ...] = ()
    mask: tuple[ResultId, ...] = ()


class Status(Message):
    """PREFIX/ROBOT/status and PREFIX/collector: retained, and set offline by a last will."""

    online: bool
    session: _Word
    """New for each connection."""


class Stats(Message):
    """PREFIX/ROBOT/stats: counters since the process started, and the outbox's."""

    values: dict[str, bool | int | float | str]


class Control(Message):
    """PREFIX/ROBOT/set asks for a change, and PREFIX/ROBOT/state (retained) answers."""

    model_config = ConfigDict(extra="forbid")

    enabled: bool | None = None
    model: Annotated[str, Field(max_length=4096)] | None = None
    error: str | None = None
    """In state: why the last request was refused."""


def json_schema() -> dict[str, Any]:
    """Of every payload, as docs/mqtt-schema.json has it."""
    kinds = (Severity, MaskMessage, SignalMessage, Receipt, Status, Stats, Control)
    return models_json_schema([(kind, "validation") for kind in kinds], title="kanedge over MQTT")[
        1
    ]
