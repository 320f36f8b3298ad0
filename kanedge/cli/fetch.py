from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options
from kanedge.cli.deploy import Robots, Timeout, show_outcomes
from kanedge.errors import InputError


def fetch(
    out: Annotated[Path, typer.Option(help="The folder of photos to make or add to.")],
    mqtt: Annotated[
        str, typer.Option(metavar="URL", help="Ask this broker's robots, and not this machine.")
    ] = "",
    robot: Robots = None,
    outbox_dir: options.OutboxDir = "",
    timeout: Timeout = 60,
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
) -> None:
    """Fetch the frames that robots' models were least sure of, to label or train on."""
    from kanedge.fleet.broker import broker_at
    from kanedge.fleet.hard_frames import HardFrames
    from kanedge.fleet.recorder import RecorderSettings
    from kanedge.fleet.rollout import jobs
    from kanedge.fleet.rollout.operator import Operator
    from kanedge.io.outputs import OutputFolder

    if (robot and not mqtt) or (outbox_dir and mqtt):
        raise InputError("--robot goes with --mqtt, and --outbox-dir without it")
    if not mqtt:
        folder = RecorderSettings(outbox_dir=outbox_dir).folder
        if outbox_dir and not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        with closing(HardFrames(folder)) as frames:
            print(jobs.save_frames(frames.names(), frames.fetch, OutputFolder(out).path))
        return
    broker = broker_at(mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file)
    with closing(Operator(broker, timeout)) as operator:
        job = partial(jobs.fetch, operator, OutputFolder(out).path)
        show_outcomes(operator.each(robot or [], job))
