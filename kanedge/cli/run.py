import sys
from contextlib import ExitStack, closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import options, signals, volumes
from kanedge.errors import InputError


def _numbers(texts: list[str] | None, option: str, form: str) -> list[list[float]]:
    rows = []
    for text in texts or ():
        try:
            rows.append([float(n) for n, _ in zip(text.split(","), form.split(","), strict=True)])
        except ValueError:
            raise InputError(f"{option} takes {form} in pixels, not '{text}'") from None
    return rows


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
        str, typer.Option(metavar="URL", help="Record results, and send them here.")
    ] = "",
    robot_id: options.RobotId = "",
    mqtt_prefix: options.MqttPrefix = "kanedge",
    mqtt_ca_file: options.MqttCaFile = "",
    mqtt_password_file: options.MqttPasswordFile = "",
    outbox_dir: options.OutboxDir = "",
    outbox_mb: Annotated[float, typer.Option(help="The outbox's size limit.")] = 512.0,
    budget_mb_per_hour: Annotated[
        float, typer.Option(help="What MQTT may send. 0 is no limit.")
    ] = 0.0,
    every_s: Annotated[float, typer.Option(help="Record a live source this often.")] = 1.0,
    masks: Annotated[bool, typer.Option(help="With --mqtt, send masks too.")] = True,
) -> None:
    """Measure photos, folders, video, DICOM, volumes, signals, a camera or a stream."""
    import cv2

    from kanedge.field import formats
    from kanedge.field.frames import Failure
    from kanedge.field.outputs import OutputFolder
    from kanedge.field.prompting import Prompter
    from kanedge.field.readings import readings
    from kanedge.field.sources import Sources
    from kanedge.loading import load, takes

    if json and csv:
        raise InputError("give --json or --csv, not both")
    cv2.setNumThreads(1)  # Decoding and inference already have a thread each.
    limits = options.three_numbers(grade_limits, "--grade-limits")
    boxes = _numbers(box, "--box", "X0,Y0,X1,Y1")
    clicks = [(x, y, True) for x, y in _numbers(click, "--click", "X,Y")]
    clicks += [(x, y, False) for x, y in _numbers(click_outside, "--click-outside", "X,Y")]
    link = None
    if mqtt:
        from kanedge.field.recorder import Recorder, RecorderSettings

        where = (robot_id, mqtt, mqtt_prefix, mqtt_ca_file, mqtt_password_file, outbox_dir)
        link = RecorderSettings(*where, outbox_mb, budget_mb_per_hour, every_s=every_s, masks=masks)
    if kind := {"volumes": volumes, "signals": signals}.get(takes(model)):
        if boxes or clicks or auto_box:
            raise InputError("this model takes no box or click")
        request = options.RunRequest(sources, out, json, csv, max_frames, link)
        return _finish(kind.run(load(model, threads, backend, limits), request))
    given = Sources(sources, topic)
    predictor = load(model, threads, backend, limits, brief=given.brief)
    prompter = Prompter.checked(predictor, boxes, clicks, auto_box, threads, backend)
    folder = OutputFolder(out, overlay, bit_depth) if out else None
    failures = 0
    with ExitStack() as stack:
        inspect, recorder = partial(prompter), None
        if link:
            recorder = stack.enter_context(closing(Recorder(link)))
            inspect = partial(recorder.inspect, predictor, predict=prompter)
        rows = partial(formats.csv_rows, dicom=given.has_dicom) if csv else formats.table
        layout = per_leaf, predictor.spec.prompted
        write = formats.json_lines(sys.stdout) if json else rows(sys.stdout, *layout)
        frames = stack.enter_context(closing(given.frames(predictor.spec.decode_size, bit_depth)))
        wanted = map(prompter.screened, islice(frames, max_frames))
        items = readings(inspect, wanted, folder, "finder" if auto_box else "operator")
        for item in stack.enter_context(closing(items)):
            failures += isinstance(item, Failure)
            write(item)
        if recorder and (left := recorder.finish()):
            print(left, file=sys.stderr)
    return _finish(failures)


def _finish(failures: int) -> None:
    if failures:
        print(f"{failures} of the inputs could not be processed", file=sys.stderr)
        raise typer.Exit(1)
