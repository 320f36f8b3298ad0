from dataclasses import asdict
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from kanedge.cli import device_bench, export, options, tables


def _milliseconds(value: float | None) -> str | float | None:
    return f"{value:.3f}" if value and value < 1 else value


def bench(
    model: options.Model,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Threads for every route.")] = 1,
    data: Annotated[Path | None, typer.Option(help="Labelled data, for accuracy.")] = None,
    calibration: Annotated[Path | None, typer.Option(help="Photos to calibrate on.")] = None,
    bundle: Annotated[
        Path | None, typer.Option(help="MODEL's INT8 bundle, if you have it.")
    ] = None,
    frame: Annotated[
        str | None, typer.Option(metavar="WxH", help="Size of the frame that predict is given.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Turns that each route takes.")] = 12,
    plot: Annotated[Path | None, typer.Option(help="Write a bar chart here (.png).")] = None,
    classes: export.Classes = None,
    size: export.InputSize = None,
    mean: export.Mean = None,
    std: export.Std = None,
    device: device_bench.Device = False,
    out: device_bench.Out = None,
    json: options.Json = False,
) -> None:
    """Time a model beside the baselines for the same weights, or on a device's back ends."""
    for_baselines = {"data": data, "calibration": calibration, "bundle": bundle, "plot": plot}
    settings = export.network_settings(classes, size, mean, std)
    if device_bench.is_wanted(device, out, **for_baselines, **settings):
        device_bench.run(model, threads, rounds, options.size(frame, "--frame"), out, json)
        return
    from kanedge.figures import check_figure_destination
    from kanedge.tools.bench.benchmark import benchmark
    from kanedge.tools.bench.plot import write_plot

    if plot:
        check_figure_destination(plot)
    result = benchmark(
        model,
        threads,
        rounds,
        options.size(frame, "--frame"),
        bundle,
        data,
        calibration,
        **settings,
    )
    if plot:
        write_plot(result, plot)
    if json:
        print(dumps(asdict(result)))
        return
    stages = ["resize", "network", "measure"]
    tables.show(
        [
            "route",
            "median ms",
            "p99 ms",
            *stages,
            "MB",
            "same class %",
            *result.routes[0].headline,
        ],
        [
            (
                route.name,
                *map(_milliseconds, (route.median_ms, route.p99_ms)),
                *(_milliseconds(route.stages_ms.get(stage)) for stage in stages),
                f"{route.memory_mb:.0f}",
                route.agreement_pct,
                *route.headline.values(),
            )
            for route in result.routes
        ],
    )
    for where, times in (("CPU", result.speedup), ("GPU", result.gpu_speedup)):
        if times:
            print(
                f"{where}: our whole predict is {times:.1f}x as fast as "
                "the fastest baseline network alone"
            )
