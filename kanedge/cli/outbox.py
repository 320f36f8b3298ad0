from contextlib import closing
from dataclasses import astuple
from typing import Annotated

import typer

from kanedge.cli import options, tables
from kanedge.errors import CheckFailed, InputError


def outbox(
    mqtt: Annotated[str, typer.Option(metavar="URL", help="Send this broker its backlog.")] = "",
    take_over: Annotated[
        str | None, typer.Option(metavar="DESTINATION", help="And this other destination's too.")
    ] = None,
    outbox_dir: options.OutboxDir = "",
    robot_id: options.RobotId = "",
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
) -> None:
    """Show what waits in the outbox, or send it."""
    from kanedge.fleet.recorder import Recorder, RecorderSettings

    if take_over and not mqtt:
        raise InputError("--take-over needs --mqtt, the broker that gets the backlog")
    settings = RecorderSettings(
        robot_id, mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file, outbox_dir
    )
    with closing(Recorder(settings)) as recorder:
        if take_over:
            if take_over not in (backlog.destination for backlog in recorder.outbox.backlogs()):
                raise InputError(f"no backlog for '{take_over}'. `kanedge outbox` lists them.")
            recorder.outbox.readdress(take_over, recorder.destination)
        left = recorder.finish()
        rows = map(astuple, recorder.outbox.backlogs())
        tables.show(
            ["destination", "unsent", "awaiting receipt", "MB"],
            [(where or "(the first broker)", str(a), str(b), size) for where, a, b, size in rows],
        )
        print(
            "Shed at the limit: "
            + ", ".join(f"{n} {what}" for what, n in recorder.outbox.shed().items())
        )
    if left:
        raise CheckFailed(left)
