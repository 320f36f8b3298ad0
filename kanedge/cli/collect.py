import signal
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.errors import InputError, require_extra


def collect(
    mqtt: Annotated[str, typer.Option(metavar="URL", help="mqtt://HOST or mqtts://USER@HOST.")],
    out: Annotated[Path, typer.Option(help="The survey database to make or add to.")],
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
    group: Annotated[str | None, typer.Option(help="Share the work with this group.")] = None,
    page: Annotated[
        bool, typer.Option("--page", help="Serve a live page of the robots and the map.")
    ] = False,
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="The page's. Off loopback, it needs the printed token."
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="The page's: 8080, or else a free one.")
    ] = None,
    tls_cert: Annotated[Path | None, typer.Option(help="Serve https with this PEM file.")] = None,
    tls_key: Annotated[Path | None, typer.Option(help="The certificate's key.")] = None,
) -> None:
    """Store a fleet's results in a survey, until stopped."""
    from kanedge.fleet.broker import broker_at
    from kanedge.fleet.survey.collector import Collector

    if tls_key and not tls_cert:
        raise InputError("--tls-key needs --tls-cert")
    if page := bool(page or host or port is not None or tls_cert):
        require_extra("studio", "The live page")
    collector = Collector(
        broker_at(mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file), out, group
    )
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with ExitStack() as stack:
        if page:
            from kanedge.fleet.survey.office import office

            tls = (tls_cert, tls_key or tls_cert) if tls_cert else None
            url = stack.enter_context(office(collector, host or "127.0.0.1", port, tls))
            print(f"Open {url}", flush=True)
        collector.run(stop)
    print(collector.tally)
