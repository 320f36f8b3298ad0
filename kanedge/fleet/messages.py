"""What travels over MQTT. Every payload is JSON with a `schema` version.

Readers ignore fields that they do not know, so a field with a default can be added to a version.
"""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, ConfigDict, Field
from pydantic.json_schema import models_json_schema

from kanedge.io.position import Position
from kanedge.runtime.spec import MAX_CLASSES, Record

MAX_PAYLOAD = 1 << 20  # bytes
ResultId = Annotated[str, Field(pattern=r"^[0-9A-Za-z_-]{1,64}$")]
_Word = Annotated[str, Field(max_length=128)]
_Count = Annotated[int, Field(ge=0, le=2**31)]
_Percent = Annotated[float, Field(ge=0, le=100)]
_Area = Annotated[float, Field(ge=0, le=1e12)]
_Ids = tuple[ResultId, ...]
Values = dict[str, bool | int | float | str]
MAX_BUNDLE_BYTES = 256_000_000


class Message(Record):
    model_config = ConfigDict(
        use_attribute_docstrings=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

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
    severity_pct: _Percent | None
    basis: _Word | None
    grade: _Word | None
    lesion_count: _Count | None
    reason: Annotated[str, Field(max_length=512)] | None = None
    quality: Annotated[tuple[_Word, ...], Field(max_length=16)] = ()
    """Marks such as blurred. A marked result stays out of the survey's averages."""
    camera: _Word | None = None
    leaf_pct: _Percent | None = None
    """The share of the frame that is leaf or lesion. Means weigh results by it."""
    severity_by_class: Annotated[dict[_Word, _Percent], Field(max_length=MAX_CLASSES)] | None = None
    leaf_cm2: _Area | None = None
    lesion_cm2: _Area | None = None
    grade_limits: tuple[_Percent, _Percent, _Percent] | None = None
    """The severities at which this model's mild, moderate and severe begin."""


class MaskMessage(Message):
    """PREFIX/ROBOT/mask: the mask of the result with this id."""

    id: ResultId
    png: bytes
    """Class indices over the whole frame at the network's size, in URL-safe base 64."""


class PictureMessage(Message):
    """PREFIX/ROBOT/picture: a small photo of the result with this id, under its overlay."""

    id: ResultId
    why: Literal["worst", "doubtful"]
    jpeg: Annotated[bytes, Field(max_length=200_000)]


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

    severity: _Ids = ()
    mask: _Ids = ()
    signal: _Ids = ()
    picture: _Ids = ()
    survey: _Word = ""
    """The id of the survey that has it."""


class Status(Message):
    """PREFIX/ROBOT/status: retained, and set offline by a last will."""

    online: bool
    session: _Word
    """New for each connection."""


class CollectorStatus(Status):
    """PREFIX/collector: retained, repeated every 10 s, and set offline by a last will."""

    survey: _Word = ""
    """The id of its survey."""
    others: Annotated[tuple[_Word, ...], Field(max_length=16)] = ()
    """The other surveys that are collecting now. Robots wait for their receipts too."""


class SurveySize(Message):
    """PREFIX/collector/SURVEY/size: retained, so that other surveys can count what they miss."""

    name: _Word
    results: Annotated[int, Field(ge=0, le=2**53)]


class Stats(Message):
    """PREFIX/ROBOT/stats: counters since the process started, and the outbox's."""

    values: Values


class Control(Message):
    """PREFIX/ROBOT/set asks for a change, and the state answers."""

    model_config = ConfigDict(extra="forbid")

    enabled: bool | None = None
    model: Annotated[str, Field(max_length=4096)] | None = None
    error: str | None = None
    """Why the last change was refused. It is ignored in a request."""


class State(Control):
    """PREFIX/ROBOT/state: retained."""

    model_config = ConfigDict(extra="ignore")

    remote_control: bool = False
    """Whether the robot answers requests."""
    activity: _Word | None = None
    """What it is doing with a new model."""


class Request(Message):
    """PREFIX/ROBOT/request: from `kanedge deploy` and `fetch`. It is repeated until answered."""

    id: ResultId
    action: Literal["upload", "activate", "rollback", "list", "fetch"]
    digest: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """To upload or activate: SHA-256 of a ZIP file of the bundle."""
    offset: Annotated[int, Field(ge=0, le=MAX_BUNDLE_BYTES)] = 0
    data: bytes = b""
    """To upload: a piece of that file, and where it starts."""
    name: _Word = ""
    """The model's name, or that of the frame to fetch."""


class Reply(Message):
    """PREFIX/ROBOT/reply: to the request with this id."""

    id: ResultId
    working: bool = False
    """The answer is still to come."""
    error: str | None = None
    received: _Count = 0
    """Bytes of the upload that the robot has."""
    model: str = ""
    """The one that now runs. To an upload, it says that this is the same bundle."""
    frames: tuple[_Word, ...] = ()
    """The names of the frames that it keeps."""
    jpeg: bytes = b""


def json_schema() -> dict[str, Any]:
    """Of every payload, as docs/mqtt-schema.json has it."""
    kinds = [*Message.__subclasses__(), CollectorStatus, State]
    modes = [(kind, "validation") for kind in kinds]
    return models_json_schema(modes, title="kanedge over MQTT")[1]  # type: ignore[arg-type]
