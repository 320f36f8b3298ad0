import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from kanedge.cli import options
from kanedge.errors import InputError


class SignalOperation(str, Enum):
    reconstruct = "reconstruct"
    denoise = "denoise"
    fill = "fill"
    generate = "generate"


def signal(
    task: Annotated[
        SignalOperation,
        typer.Argument(metavar="TASK", help="reconstruct, denoise, fill or generate."),
    ],
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="An autoencoder's checkpoint or bundle.")
    ],
    source: Annotated[
        Path | None, typer.Argument(help="Beats or a recording: text, NumPy, WAV, WFDB or EDF.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .csv, .npy or .wav file. By default, CSV is printed.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many to generate.")] = 10,
    seed: Annotated[int, typer.Option(min=0, help="A seed repeats what is generated.")] = 0,
    lead: options.Lead = None,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Reconstruct, denoise, fill or generate signals. `run` flags anomalies."""
    from kanedge.loading import load
    from kanedge.progress import say
    from kanedge.tasks.signals import processing
    from kanedge.tasks.signals.spec import SignalSpec

    if (source is None) != (task is SignalOperation.generate):
        raise InputError("generate takes no SOURCE, and each other task needs one")
    if out:
        processing.check_destination(out)
    predictor: Any = load(model, threads, backend, brief=True)
    predictor.spec.as_kind(SignalSpec)
    if source and task is not SignalOperation.generate:
        made = processing.restored_file(predictor, task.value, source, lead)
    else:
        made = processing.SignalOutput(predictor.generate(count, seed))
    if out:
        processing.write_output(made, out)
        say(f"Wrote {out}")
    else:
        processing.write_csv(made, sys.stdout)
    for fault in made.faults:
        say(f"Failed: {fault}")
    raise typer.Exit(1 if made.faults else 0)
