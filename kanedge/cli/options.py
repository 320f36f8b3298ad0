"""Options that several commands share, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated

import typer

from kanedge.errors import InputError

Model = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="leaf, surface, ultrasound, a checkpoint or a bundle."),
]
Healthy = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Photos known to hold no lesion.")
]
Diseased = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Photos known to hold a lesion somewhere.")
]
Background = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="Photos with nothing to measure.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Threads = Annotated[int | None, typer.Option(min=1, max=256, help="Threads for the network.")]
Backend = Annotated[
    str | None, typer.Option(help="tensorrt, onnxruntime or openvino. By default, the fastest.")
]
GradeLimits = Annotated[
    str | None,
    typer.Option(metavar="A,B,C", help="Percentages at which mild, moderate and severe begin."),
]
Host = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Classes of healthy tissue. By default, leaf.")
]
Lesion = Annotated[
    str | None, typer.Option(metavar="NAMES", help="Classes that count towards severity.")
]
MqttPrefix = Annotated[str, typer.Option(help="The start of every topic.")]
MqttCaFile = Annotated[str, typer.Option(metavar="FILE", help="Trust this CA for mqtts://.")]
MqttPasswordFile = Annotated[
    str, typer.Option(metavar="FILE", help="The password. Or set KANEDGE_MQTT_PASSWORD.")
]
BreastWord = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="Your own name or code for a breast scan. Repeatable."),
]
Lead = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The lead of a recording: its name, or its number from 1."),
]
RobotId = Annotated[str, typer.Option(help="By default, from the host's name and hardware.")]
OutboxDir = Annotated[str, typer.Option(metavar="DIR", help="By default, in your state folder.")]


def names(text: str | None) -> tuple[str, ...] | None:
    return None if text is None else tuple(name.strip() for name in text.split(","))


def three_numbers(text: str | None, option: str) -> tuple[float, float, float] | None:
    if text is None:
        return None
    try:
        first, second, third = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f"{option} takes three numbers with commas between, not '{text}'"
        ) from None
    return first, second, third


def sides(text: str | None, option: str = "--size") -> tuple[int, ...] | None:
    """Of an image, a volume's window or a signal's."""
    if text is None:
        return None
    if not re.fullmatch(r"\s*[1-9]\d{0,4}\s*([xX\u00d7]\s*[1-9]\d{0,3}\s*){0,2}", text):
        raise InputError(f"{option} takes sides such as 256x256, 64x64x64 or 140, not '{text}'")
    return tuple(map(int, re.findall(r"\d+", text)))


def size(text: str | None, option: str = "--size") -> tuple[int, int] | None:
    if (found := sides(text, option)) and (len(found) > 2 or found[0] > 9999):
        raise InputError(f"{option} takes WIDTHxHEIGHT in pixels, such as 256x256, not '{text}'")
    return (found[0], found[-1]) if found else None
