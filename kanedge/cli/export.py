from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kanedge.cli import options, tables

if TYPE_CHECKING:
    from kanedge.compiler.validation.report import GraphReport

Network = Annotated[
    str, typer.Argument(help="A shipped model's name, a checkpoint or an ONNX file.")
]
Classes = Annotated[
    str | None, typer.Option(metavar="NAMES", help="An ONNX file's classes, background first.")
]
InputSize = Annotated[
    str | None, typer.Option(metavar="WxH", help="Its input's size, unless the file fixes that.")
]
Mean = Annotated[
    str | None, typer.Option(metavar="R,G,B", help="It takes (RGB / 255 - mean) / std.")
]
Std = Annotated[str | None, typer.Option(metavar="R,G,B", help="See --mean.")]


def network_settings(
    classes: str | None, size: str | None, mean: str | None, std: str | None
) -> dict[str, Any]:
    return {
        "classes": options.names(classes),
        "size": options.size(size),
        "mean": options.three_numbers(mean, "--mean"),
        "std": options.three_numbers(std, "--std"),
    }


def export(
    model: Network = "leaf",
    int8: Annotated[bool, typer.Option("--int8", help="Compile to integers, not FP32.")] = False,
    fp16: Annotated[bool, typer.Option("--fp16", help="A GPU target's default.")] = False,
    target: Annotated[
        str, typer.Option(help="cpu, jetson-orin[-nano|-nx|-agx], rtx or all.")
    ] = "cpu",
    data: Annotated[
        list[Path] | None,
        typer.Option(help="Calibrate on its train/, gate on its val/. Repeatable."),
    ] = None,
    calibration: Annotated[Path | None, typer.Option(help="Calibrate on these photos.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="By default bundles/MODEL-TARGET-PRECISION.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the channels that the gate can spare.")
    ] = False,
    max_dice_drop: Annotated[float, typer.Option(help="Dice points that a class may lose.")] = 0.5,
    max_severity_drift: Annotated[
        float, typer.Option(help="Points that severity may move.")
    ] = 0.25,
    grade_limits: options.GradeLimits = None,
    classes: Classes = None,
    size: InputSize = None,
    mean: Mean = None,
    std: Std = None,
    host: options.Host = None,
    lesion: options.Lesion = None,
    json: options.Json = False,
) -> None:
    """Compile a model into a bundle, if it passes the gate."""
    from kanedge import exporting

    exported = exporting.export(
        model,
        out,
        int8=int8,
        fp16=fp16,
        target=target,
        data=data or (),
        calibration=calibration,
        prune=prune,
        max_dice_drop=max_dice_drop,
        max_severity_drift=max_severity_drift,
        grade_limits=options.three_numbers(grade_limits, "--grade-limits"),
        host=options.names(host),
        lesion=options.names(lesion),
        **network_settings(classes, size, mean, std),
    )
    report = exported.report
    if json:
        print(dumps({"bundle": str(exported.folder), **report.model_dump()}))
        return
    for file, graph in {"model.onnx": report, **report.others}.items():
        if report.others:
            print(f"{file} ({graph.precision.upper()})")
        _show(graph)
    for line in report.lowering():
        print(line)
    print(
        f"Gate passed. Wrote {exported.folder} ({report.predict_ms:.3g} ms a run on one CPU thread)"
    )


def _show(report: "GraphReport") -> None:
    stored = [(f"{score.name} (stored)", score) for score in report.stored_scores]
    rows = stored + [(score.name, score) for score in report.scores]
    tables.show(
        ["set", *report.scores[0].summary()],
        [(name, *score.summary().values()) for name, score in rows],
    )
    print(report.note)
    for line in report.changes():
        print(line)
