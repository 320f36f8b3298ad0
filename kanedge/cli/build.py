from json import dumps
from typing import Annotated

import typer

from kanedge.cli import options


def build(
    model: Annotated[
        str, typer.Argument(metavar="BUNDLE", help="A bundle or a shipped model.")
    ] = "leaf",
    fresh: Annotated[bool, typer.Option("--fresh", help="Build again what is cached.")] = False,
    json: options.Json = False,
) -> None:
    """Build and check a bundle's TensorRT engines on this GPU, ahead of their first use."""
    from kanedge.tasks.prompted.prompting import build_with_finder

    built = list(build_with_finder(model, fresh))
    if json:
        print(dumps({"engines": [{"model": m, "backend": b, "error": e} for m, b, e in built]}))
    else:
        for name, backend, fault in built:
            print(f"{name} on {backend}: {fault or 'built, and it passes its self-check'}")
    if any(fault for *_, fault in built):
        raise typer.Exit(1)
