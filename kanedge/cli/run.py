import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kanedge.cli import options
from kanedge.errors import InputError
from kanedge.tasks.signals import commands
from kanedge.tasks.volumes import commands as volumes

if TYPE_CHECKING:
    from kanedge.fleet.recorder import RecorderSettings

_FEW = 20  # files of volumes or signals, which take less time than racing the back ends would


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
            help="Images, folders, videos, DICOM, NIfTI, signals, ROS bags, a camera, or rtsp://...",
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
        bool, typer.Option("--auto-box", help="Let the breast lesion finder propose the box.")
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
    masks: Annotated[bool | None, typer.Option(help="--no-masks sends only results.")] = None,
) -> None:
    """Measure photos, folders, video, DICOM, volumes, signals, a camera or a stream."""
    from kanedge.io.sources import Sources
    from kanedge.loading import load, takes
    from kanedge.tasks.images.run import writers
    from kanedge.tasks.images.run.job import Job
    from kanedge.tasks.images.run.table import table
    from kanedge.tasks.prompted.prompting import Prompter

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
    )
    if kind := {"volumes": volumes, "signals": commands}.get(takes(model)):
        if boxes or clicks or auto_box:
            raise InputError("this model takes no box or click")
        request = options.RunRequest(sources, out, json, csv, max_frames, link, overlay)
        brief = len(sources) <= _FEW and not any(Path(source).is_dir() for source in sources)
        return _finish(kind.run(load(model, threads, backend, limits, brief), request))
    given, words = Sources(sources), tuple(breast_word or ())
    predictor = load(model, threads, backend, limits, brief=given.brief)
    prompter = Prompter.checked(predictor, boxes, clicks, auto_box, threads, backend)
    rows = partial(writers.csv_rows, dicom=given.has_dicom) if csv else table
    writer = partial(rows, sys.stdout, per_leaf, predictor.spec.prompted)
    job = Job(given, prompter, out, overlay, bit_depth, topic, max_frames, link, words)
    failures = job.run(partial(writers.json_lines, sys.stdout) if json else writer)
    # A service keeps only standard error, and needs the cause. A scan's must stay out of logs.
    cause = f". The last: {failures[-1].error}" if failures and not given.has_dicom else ""
    return _finish(len(failures), cause)


def _finish(failures: int, cause: str = "") -> None:
    if failures:
        print(f"{failures} of the inputs could not be processed{cause}", file=sys.stderr)
        raise typer.Exit(1)
