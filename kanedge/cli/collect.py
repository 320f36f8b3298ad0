import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options


def collect(
    mqtt: Annotated[str, typer.Option(metavar="URL", help="mqtt://HOST or mqtts://USER@HOST.")],
    out: Annotated[Path, typer.Option(help="The survey database to make or add to.")],
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
    group: Annotated[str | None, typer.Option(help="Share the work with this group.")] = None,
) -> None:
    """Store a fleet's results in a survey, until stopped."""
    from kanedge.fleet.broker import broker_at
    from kanedge.fleet.survey.collector import Collector

    collector = Collector(
        broker_at(mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file), out, group
    )
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    collector.run(stop)
    print(collector.tally)
