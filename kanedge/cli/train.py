import ast
from pathlib import Path
from typing import Annotated, Any

import typer

from kanedge.cli import options
from kanedge.errors import InputError, require_extra

_DEFAULT_MINUTES = 10.0


def _architecture_options(pairs: list[str]) -> dict[str, Any]:
    try:
        return {key: ast.literal_eval(value) for key, value in (p.split("=") for p in pairs)}
    except (ValueError, SyntaxError):
        raise InputError(
            "--option takes NAME=VALUE, such as kan_layers=2 or widths=64,80,128"
        ) from None


def train(
    out: Annotated[Path, typer.Option(help="The checkpoint to write (.safetensors).")],
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DATA]...", help="Folders of labelled images, volumes or signals."),
    ] = None,
    healthy: options.Healthy = None,
    diseased: options.Diseased = None,
    background: options.Background = None,
    unlabelled: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Photos of which nothing is known.")
    ] = None,
    teacher: Annotated[
        bool,
        typer.Option("--teacher", help="Have DINOv2 model-label the photos. Downloads 88 MB once."),
    ] = False,
    teacher_weights: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR", help="As --teacher, with this DINOv2: a folder or a name."
        ),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            help="upkan (the default), ukan, ukabs, bayes-sam, ukan-se-3d, kcae, or a variant."
        ),
    ] = None,
    minutes: Annotated[float | None, typer.Option(help="Train this long. By default, 10.")] = None,
    epochs: Annotated[int | None, typer.Option(help="Or this many passes over the data.")] = None,
    start: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Input size, or a window's: 64x64x64.")
    ] = None,
    tile_scale: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="Scale frames so and tile them; 0 for no tiles. By default, as lesions need.",
        ),
    ] = None,
    batch_size: Annotated[int | None, typer.Option(help="In each step, for each process.")] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="By default 0.004, or 0.0007 with --from.")
    ] = None,
    as_published: Annotated[
        bool, typer.Option("--as-published", help="Use the paper's optimizer and schedule.")
    ] = False,
    seed: Annotated[int, typer.Option(help="With --epochs, a seed repeats a run.")] = 0,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the architecture.")
    ] = None,
    host: options.Host = None,
    lesion: options.Lesion = None,
    grade_limits: options.GradeLimits = None,
    lead: options.Lead = None,
    sliding: Annotated[
        bool, typer.Option("--sliding", help="Slide a window along recordings, and seek no beats.")
    ] = False,
    threads: options.Threads = None,
) -> None:
    """Train or fine-tune a model. Repeat the command to resume it."""
    require_extra("train", "Training")
    if teacher or teacher_weights:
        require_extra("teacher", "A teacher")
    import torch

    from kanedge import shipped
    from kanedge.data.folders import PhotoFolders
    from kanedge.models.checkpoint import check_destination, load_checkpoint
    from kanedge.runtime.spec import Spec
    from kanedge.training.job import curves_path, fit, labels_path, training_task_for
    from kanedge.training.loop import Schedule
    from kanedge.training.task import DEFAULT_TEACHER, ModelConfig, TeacherConfig

    if threads:
        torch.set_num_threads(threads)
    if minutes is None and epochs is None:
        minutes = _DEFAULT_MINUTES
    settings = {
        "size": options.sides(size),
        "host": options.names(host),
        "lesion": options.names(lesion),
        "grade_limits": options.three_numbers(grade_limits, "--grade-limits"),
        "lead": lead,
        "aligned": False if sliding else None,
    }
    starts = [shipped.locate(start, want_checkpoint=True)] if start else []
    check_destination(out, starts)
    base = load_checkpoint(starts[0], Spec) if starts else None
    folders = PhotoFolders(healthy or (), diseased or (), background or (), unlabelled or ())
    weights = teacher_weights or (DEFAULT_TEACHER if teacher else None)
    taught = TeacherConfig(labels_path(out), weights) if weights else None
    chosen = _architecture_options(option or [])
    config = ModelConfig(model, chosen, settings, base, tile_scale, folders, taught)
    schedule = Schedule(
        minutes, epochs, config.optimizer_config(as_published, batch_size, learning_rate), seed
    )
    if fit(training_task := training_task_for(config, data or [], seed), schedule, out):
        print(f"Wrote {out} and {curves_path(out)}")
        raise typer.Exit(int(training_task.left_out))
