from dataclasses import asdict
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
    """Build, check and time a bundle's TensorRT engines on this GPU. Later runs use the fastest."""
    from kanedge.tools.engines import build_engines

    engines = list(build_engines(model, fresh))
    if json:
        print(dumps({"engines": [asdict(engine) for engine in engines]}))
    else:
        for engine in engines:
            outcome = engine.error or f"passes its self-check, and takes {engine.median_ms:.3f} ms"
            print(f"{engine.model} on {engine.backend}: {outcome}{' (in use)' * engine.used}")
    if any(engine.error for engine in engines):
        raise typer.Exit(1)
