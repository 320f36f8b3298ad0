import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kanedge.cli import options
from kanedge.errors import InputError

if TYPE_CHECKING:
    from kanedge.fleet.recorder import RecorderSettings


def _numbers(texts: list[str] | None, option: str, form: str) -> list[list[float]]:
    rows = []
    for text in texts or ():
        try:
            numbers = text.strip(" []()").split(",")  # As JSON and Python print a box.
            rows.append([float(n) for n, _ in zip(numbers, form.split(","), strict=True)])
        except ValueError:
            raise InputError(f"{option} takes {form} in pixels, not '{text}'") from None
    return rows


def _link(url: str | None, **settings: Any) -> "RecorderSettings | None":
    """`settings` that are None were not given."""
    given = {name: value for name, value in settings.items() if value not in (None, "")}
    if url is None:
        if given:  # Or a whole drive would go unrecorded, with no word said.
            option = next(iter(given)).replace("_", "-")
            raise InputError(f"--{option} goes with --mqtt URL. Without that, nothing is recorded.")
        return None
    if not url.strip():
        raise InputError("--mqtt is empty. Give mqtt://HOST or mqtts://USER@HOST.")
    from kanedge.fleet.recorder import RecorderSettings

    return RecorderSettings(mqtt_url=url, **given)


def run(
    model: options.Model,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Images, folders, videos, DICOM, volumes, signals, ROS bags, a camera or rtsp://...",
        ),
    ],
    box: Annotated[
        list[str] | None,
        typer.Option(metavar="X0,Y0,X1,Y1", help="Outline the lesion in this box. Repeatable."),
    ] = None,
    click: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="A pixel in the lesion. Repeatable.")
    ] = None,
    click_outside: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="A pixel outside it. Repeatable.")
    ] = None,
    auto_box: Annotated[
        bool, typer.Option("--auto-box", help="Let the breast lesion detector propose the box.")
    ] = False,
    breast_word: options.BreastWord = None,
    out: Annotated[Path | None, typer.Option(help="Write masks and overlays here.")] = None,
    overlay: Annotated[bool, typer.Option(help="With --out, write overlays too.")] = True,
    json: options.Json = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, and nothing else.")] = False,
    per_leaf: Annotated[
        bool, typer.Option("--per-leaf", help="A row per leaf. JSON always lists leaves.")
    ] = False,
    grade_limits: options.GradeLimits = None,
    bit_depth: Annotated[
        int | None, typer.Option(min=8, max=16, help="Bits in use in 16-bit images.")
    ] = None,
    max_frames: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    threads: options.Threads = None,
    backend: options.Backend = None,
    topic: Annotated[str | None, typer.Option(help="In a ROS bag, the image topic.")] = None,
    lead: options.Lead = None,
    mqtt: Annotated[
        str | None, typer.Option(metavar="URL", help="Record results, and send them here.")
    ] = None,
    robot_id: options.RobotId = "",
    mqtt_prefix: Annotated[
        str, typer.Option(help="The start of every topic, in place of kanedge.")
    ] = "",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
    outbox_dir: options.OutboxDir = "",
    outbox_mb: Annotated[float | None, typer.Option(help="The outbox's size limit.")] = None,
    budget_mb_per_hour: Annotated[
        float | None, typer.Option(help="What MQTT may send. By default, no limit.")
    ] = None,
    every_s: Annotated[
        float | None, typer.Option(help="Seconds between the recorded results of a live source.")
    ] = None,
    masks: Annotated[bool | None, typer.Option(help="--no-masks sends no masks.")] = None,
    pictures: Annotated[
        bool | None,
        typer.Option(help="--no-pictures sends no photo with the worst and most doubtful results."),
    ] = None,
    keep_frames: Annotated[
        int | None, typer.Option(min=0, help="How many doubtful frames to keep for `fetch`.")
    ] = None,
) -> None:
    """Measure photos, folders, video, DICOM, volumes, signals, a camera or a stream."""
    from kanedge import tasks
    from kanedge.loading import load, stored_spec
    from kanedge.tasks.interface import RunRequest

    if json and csv:
        raise InputError("give --json or --csv, not both")
    limits = options.three_numbers(grade_limits, "--grade-limits")
    boxes = _numbers(box, "--box", "X0,Y0,X1,Y1")
    clicks = [(x, y, True) for x, y in _numbers(click, "--click", "X,Y")]
    clicks += [(x, y, False) for x, y in _numbers(click_outside, "--click-outside", "X,Y")]
    link = _link(
        mqtt,
        robot_id=robot_id,
        mqtt_prefix=mqtt_prefix,
        mqtt_ca_file=mqtt_ca_file,
        mqtt_password_file=mqtt_password_file,
        outbox_dir=outbox_dir,
        outbox_mb=outbox_mb,
        budget_mb_per_hour=budget_mb_per_hour,
        every_s=every_s,
        masks=masks,
        pictures=pictures,
        keep_frames=keep_frames,
    )
    spec = stored_spec(model)
    if (boxes or clicks or auto_box) and not spec.needs_box:
        raise InputError("this model looks at its whole input, and takes no box or click")
    request = RunRequest(
        load=partial(load, model, threads, backend, limits),
        sources=sources,
        form="json" if json else "csv" if csv else "table",
        out=out,
        overlay=overlay,
        max_frames=max_frames,
        link=link,
        per_leaf=per_leaf,
        bit_depth=bit_depth,
        topic=topic,
        lead=lead,
        breast_words=tuple(breast_word or ()),
        boxes=boxes,
        clicks=clicks,
        auto_box=auto_box,
        threads=threads,
        backend=backend,
    )
    failed, cause = tasks.of(spec).module("run").run(request)
    if failed:  # A service keeps only standard error, and needs the cause.
        last = f". The last: {cause}" if cause else ""
        print(f"{failed} of the inputs could not be processed{last}", file=sys.stderr)
        raise typer.Exit(1)
