"""The `kanedge` command. Each command imports its library only when it runs."""

import io
import sqlite3
import sys
from contextlib import redirect_stderr
from importlib import import_module
from typing import Annotated

import typer

import kanedge
from kanedge.errors import KanedgeError
from kanedge.redact import RedactingStream

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_COMMANDS = {
    "demo": "demo",
    "run": "run",
    "signal": "signal",
    "studio": "studio",
    "cart": "cart",
    "check": "check",
    "train": "train",
    "adapt": "adapt",
    "eval": "evaluate",
    "explain": "explain",
    "export": "export",
    "import": "import_",
    "build": "build",
    "bench": "bench",
    "doctor": "doctor",
    "collect": "collect",
    "report": "report",
    "outbox": "outbox",
    "fetch": "fetch",
    "deploy": "deploy",
}
"""Each command's module here, which has a function of the same name."""
for _command, _module in _COMMANDS.items():
    app.command(_command)(getattr(import_module(f"{__name__}.{_module}"), _module))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"kanedge {kanedge.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Kolmogorov-Arnold segmentation models, compiled to fast, checked INT8."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may not fit its encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    with redirect_stderr(RedactingStream(sys.stderr)):
        try:
            app(arguments, prog_name="kanedge")
        except KanedgeError as error:
            print(f"error: {error}", file=sys.stderr)
            sys.exit(error.exit_status)
        except sqlite3.Error as error:
            print(f"error: the outbox or survey cannot be used: {error}", file=sys.stderr)
            sys.exit(2)
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            print(f"error: {where}{error.strerror or error}", file=sys.stderr)
            sys.exit(2)
