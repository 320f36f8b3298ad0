"""Writes the commands in docs/reference.md from the command line's own help.

After changing a command or an option, run: python -m tests.manual.reference
"""

import inspect
import re
from enum import EnumMeta
from pathlib import Path
from typing import get_args, get_type_hints

import typer

from kanedge.cli import app
from tests.manual.examples import CHECKOUT

PAGE = CHECKOUT / "docs/reference.md"
_HEADING = "\n## Commands\n"


def _text(help):
    """What would be markup or a link in Markdown becomes code."""
    text = " ".join((help or "").split()).replace("|", r"\|")
    return re.sub(r"(?<![\w`-])(--[a-z][a-z0-9-]*|[a-z]+://(?:[\w@]+|\.\.\.)?)", r"`\1`", text)


def _value(parameter, hint):
    """From the function's own annotation, since Typer's types change between its releases."""
    while get_args(hint):
        hint = get_args(hint)[0]
    if isinstance(hint, EnumMeta):
        return r"\|".join(choice.value for choice in hint)
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()).strip("[]")
    return parameter.metavar or {int: "N", float: "X", Path: "PATH"}.get(hint, "TEXT")


def _row(parameter, value):
    default = getattr(parameter.default, "value", parameter.default)
    if parameter.param_type_name == "argument":
        name = value
    elif parameter.is_flag:
        name = ", ".join([*parameter.opts, *parameter.secondary_opts])
        default = "on" if default is True else None
    else:
        name = f"{parameter.opts[0]} {value}"
    if isinstance(default, float):
        default = f"{default:g}"
    shown = "required" if parameter.required else "" if default in (None, "") else default
    return f"| `{name}` | {shown} | {_text(parameter.help)} |"


def _section(name, command):
    hints = get_type_hints(inspect.unwrap(command.callback))
    values = {p: _value(p, hints[p.name]) for p in command.params}
    arguments = [p for p in values if p.param_type_name == "argument"]
    usage = (values[p] if p.required else f"[{values[p]}]" for p in arguments)
    line = " ".join(["kanedge", name, *usage]).replace(r"\|", "|")
    rows = (_row(p, values[p]) for p in sorted(values, key=lambda p: p not in arguments))
    table = "\n".join(["| option | default | meaning |", "| --- | --- | --- |", *rows])
    return f"\n### {name}\n\n`{line}`\n\n{_text(command.help)}\n\n{table}\n"


def up_to_date():
    """The page as it should be. What comes before its commands is written by hand."""
    commands = typer.main.get_command(app).commands
    index = ", ".join(f"[{name}](#{name})" for name in commands)
    sections = "".join(_section(*pair) for pair in commands.items())
    return f"{PAGE.read_text().partition(_HEADING)[0]}{_HEADING}\n{index}\n{sections}"


if __name__ == "__main__":
    PAGE.write_text(up_to_date())
