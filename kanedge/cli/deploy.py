from collections.abc import Iterable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from kanedge.cli import options
from kanedge.errors import CheckFailed, InputError

if TYPE_CHECKING:
    from kanedge.fleet.rollout.operator import Outcome

Robots = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Repeatable. By default, all with remote control on."),
]
Timeout = Annotated[
    float, typer.Option(min=1, metavar="SECONDS", help="Give up on a robot that is silent so long.")
]


def show_outcomes(outcomes: Iterable["Outcome"]) -> None:
    from kanedge.io.writers import printable

    failed = []
    for outcome in outcomes:
        line = f"{outcome.robot}: {'failed: ' * outcome.failed}{outcome.text}"
        print(printable(line), flush=True)
        failed += [outcome.robot] * outcome.failed
    if failed:
        raise CheckFailed(printable(f"not done on {', '.join(sorted(failed))}"))


def deploy(
    mqtt: Annotated[str, typer.Option(metavar="URL", help="mqtt://HOST or mqtts://USER@HOST.")],
    bundle: Annotated[
        str | None, typer.Argument(metavar="[BUNDLE]", help="A bundle, or a shipped model's name.")
    ] = None,
    robot: Robots = None,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the model before, with no BUNDLE.")
    ] = False,
    timeout: Timeout = 60,
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
) -> None:
    """Send a model to robots that accept remote control, or roll one back."""
    from kanedge.fleet.broker import broker_at
    from kanedge.fleet.rollout import jobs
    from kanedge.fleet.rollout.archive import pack
    from kanedge.fleet.rollout.operator import Operator

    if rollback == (bundle is not None):
        raise InputError("give either a BUNDLE or --rollback")
    broker = broker_at(mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file)
    archive = None if bundle is None else pack(bundle)
    with closing(Operator(broker, timeout)) as operator:
        job = (
            partial(jobs.deploy, operator, archive)
            if archive
            else partial(jobs.roll_back, operator)
        )
        show_outcomes(operator.each(robot or [], job))
