from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError, require_extra


def studio(
    model: options.Model = "leaf",
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other devices open the printed link."),
    ] = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default 8080, or else a free one.")
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Watch this camera or stream, not the browser's."),
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve https with this PEM file.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
    grade_limits: options.GradeLimits = None,
    bit_depth: Annotated[
        int | None, typer.Option(min=8, max=16, help="Bits in use in 16-bit images.")
    ] = None,
    threads: options.Threads = None,
    backend: options.Backend = None,
) -> None:
    """Try a model in the browser, on photos or a camera."""
    require_extra("studio", "The studio")
    from kanedge.loading import load_for_images
    from kanedge.web.server import until_signal
    from kanedge.web.studio import app

    if tls_key and not tls_cert:
        raise InputError("--tls-key needs --tls-cert")
    tls = (tls_cert, tls_key or tls_cert) if tls_cert else None
    limits = options.three_numbers(grade_limits, "--grade-limits")
    predictor = load_for_images(model, threads, backend, limits, brief=True)
    with app.studio(predictor, host, port, camera, bit_depth, tls) as url, until_signal():
        print(f"Open {url}\nCtrl+C stops the studio, and forgets its photos.", flush=True)
