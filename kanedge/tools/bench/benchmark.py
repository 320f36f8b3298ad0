"""Every route on the same weights, taken in turn in one run."""

import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from torch import nn

from kanedge import shipped, tasks
from kanedge.arrays import Array, Rgb, Size, subsample
from kanedge.compiler.choices import Choices, stored_verdict
from kanedge.compiler.validation.data import calibration_data_for, synthetic_for
from kanedge.errors import InputError
from kanedge.exporting import export, is_onnx, opened
from kanedge.progress import say, tracked
from kanedge.runtime import backends
from kanedge.runtime.backends import cuda, tensorrt_builder
from kanedge.runtime.bundle import REPORT, open_bundle
from kanedge.tools.bench import routes
from kanedge.tools.bench.baselines import baseline_routes
from kanedge.tools.bench.routes import Route

_TURN_SECONDS = 0.25
_BASELINE_CALIBRATION = 16


@dataclass(frozen=True)
class RouteScore:
    name: str
    ours: bool
    gpu: bool
    median_ms: float
    p99_ms: float
    runs: int
    stages_ms: dict[str, float]
    memory_mb: float
    agreement_pct: float | None
    """Pixels, voxels or windows that are classed as PyTorch classes them."""
    accuracy: Any
    """The task's own record of scores. None without data."""
    headline: dict[str, float | None]


@dataclass(frozen=True)
class Benchmark:
    model: str
    threads: int
    frame: tuple[int, ...]
    routes: list[RouteScore]
    speedup: float | None
    """The fastest baseline network alone, over our fastest whole `predict`, on the CPU."""
    gpu_speedup: float | None
    multiply_adds: int


def _has_tensorrt() -> bool:
    try:
        return bool(cuda.gpu() and tensorrt_builder.library())
    except cuda.GpuError as error:
        if cuda.has_driver():
            say(f"No TensorRT rows: {error}")
        return False


def _ours(folder: Path, tensorrt: bool = False) -> list[Route]:
    bundle = open_bundle(folder)
    spec, precision = (
        bundle.manifest.spec,
        "INT8" if bundle.manifest.precision == "int8" else "FP32",
    )
    on_cpu = [
        Route(f"kanedge {precision} on {n}", n, folder, spec, ours=True)
        for n in backends.installed()
    ]
    return on_cpu + [
        Route(f"kanedge {name[-4:].upper()} on tensorrt", name, folder, spec, ours=True, gpu=True)
        for name in (bundle.gpu_backends if tensorrt else ())
    ]


def _speedup(scores: list[RouteScore], gpu: bool) -> float | None:
    ours, baseline = (
        [s.median_ms for s in scores if (s.ours, s.gpu) == (side, gpu)] for side in (True, False)
    )
    return min(baseline) / min(ours) if baseline and ours else None


def _runs(route: Route, worker: ProcessPoolExecutor, threads: int, given: tuple[Any, ...]) -> bool:
    """A vendor's quantizer can write a graph that its own runtime refuses."""
    if fault := worker.submit(routes.take_turn, route, threads, given, 0).exception():
        say(f"Left out a setting of {route.name}, which cannot run: {fault}")
    return not fault


def _routes(
    model: str | Path | nn.Module,
    settings: dict[str, Any],
    bundle: Path | None,
    inputs: tuple[Path | None, Path | None],
    scratch: Path,
) -> tuple[list[Route], list[Rgb]]:
    """The routes, and images at the network's size to time and compare them on."""
    tensorrt, (data, calibration) = _has_tensorrt(), inputs
    target = "all" if tensorrt else "cpu"
    named = isinstance(model, str | Path) and model not in shipped.NAMES
    if named and (path := Path(str(model))).is_dir():
        say("A bundle holds no original weights. Give its checkpoint to time the baselines too.")
        compared = _ours(path, tensorrt)
        return compared, synthetic_for(compared[0].spec).images
    foreign = isinstance(model, nn.Module) or is_onnx(model)
    if foreign and bundle:
        keys = {"classes", "size", "mean", "std", "host", "lesion"}
        settings = open_bundle(bundle).manifest.spec.model_dump(include=keys)
    checkpoint = opened(model, settings)
    images = synthetic_for(checkpoint.spec).images
    if data or calibration:
        found = calibration_data_for(checkpoint.spec, [data] if data else [], calibration)
        images = subsample(found.sets[0].images, _BASELINE_CALIBRATION)

    def exported(name: str, **options: Any) -> Path:
        return export(model, scratch / name, target=target, **options, **settings).folder

    if bundle is None and isinstance(stored_verdict(checkpoint), Choices):
        bundle = exported("int8", int8=True)
    elif bundle is None and (data or calibration):
        bundle = exported("int8", int8=True, data=data or (), calibration=calibration)
    elif bundle is None:
        say("This model has no stored ranges. Give --data or --calibration to time our INT8 too.")
    compared = _ours(bundle, tensorrt) if bundle else []
    target = "cpu" if any(route.gpu for route in compared) else target
    compared += _ours(exported("fp32"), tensorrt)
    say("Preparing the baselines")
    stored = None if foreign else shipped.locate(model, want_checkpoint=True)  # type: ignore[arg-type]
    return compared + list(baseline_routes(checkpoint, stored, images, scratch, tensorrt)), images


def benchmark(
    model: str | Path | nn.Module,
    threads: int = 1,
    rounds: int = 12,
    frame_size: Size | None = None,
    bundle: Path | None = None,
    data: Path | None = None,
    calibration: Path | None = None,
    **settings: Any,
) -> Benchmark:
    """Time a model beside the baselines for the same weights.

    `model`, `data`, `calibration` and `settings` are as `kanedge.export` takes them. `bundle` is
    this model's INT8 export, to save making it again. Each route runs in a new process, so call
    this from under `if __name__ == "__main__":`.
    """
    if threads < 1 or rounds < 1:
        raise InputError("threads and rounds must be at least 1")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        bundle, data, calibration = (Path(p) if p else None for p in (bundle, data, calibration))
        compared, images = _routes(model, settings, bundle, (data, calibration), scratch)
        spec = compared[0].spec
        task = tasks.of(spec).module("benchmark")
        given = task.arguments(spec, images[0], frame_size)
        dataset = task.open_data(spec, data) if data else None
        workers = {
            r: stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for r in compared
        }
        compared = [r for r in compared if r.ours or _runs(r, workers[r], threads, given)]
        times: dict[Route, list[float]] = {route: [] for route in compared}
        for route in tracked(compared * rounds, "timing"):
            turn = workers[route].submit(routes.take_turn, route, threads, given, _TURN_SECONDS)
            times[route] += turn.result()

        best = {r.name: r for r in sorted(compared, key=lambda r: -float(np.median(times[r])))}
        memory = {r: workers[r].submit(routes.memory_mb).result() for r in best.values()}
        masks: dict[str, Array] = {
            name: workers[r].submit(routes.decisions, r, threads, images).result()
            for name, r in best.items()
        }

        def score(route: Route) -> RouteScore:
            submit, median = workers[route].submit, float(np.median(times[route]))
            exact = masks.get("PyTorch", masks.get("onnxruntime FP32"))
            same = None if exact is None else masks[route.name] == exact
            accuracy, headline = (
                submit(routes.accuracy, route, threads, dataset).result() if dataset else (None, {})
            )
            return RouteScore(
                name=route.name,
                ours=route.ours,
                gpu=route.gpu,
                median_ms=median,
                p99_ms=float(np.percentile(times[route], 99)),
                runs=len(times[route]),
                stages_ms=submit(routes.stage_times, route, threads, given).result()
                if route.ours
                else {"network": median},
                memory_mb=memory[route],
                agreement_pct=None if same is None else 100 * float(np.mean(same)),
                accuracy=accuracy,
                headline=headline,
            )

        scores = sorted(map(score, best.values()), key=lambda s: s.median_ms)
        work = json.loads(open_bundle(compared[0].path).read(REPORT))["multiply_adds"]
    name = type(model).__name__ if isinstance(model, nn.Module) else str(model)
    size = frame_size or spec.size
    return Benchmark(
        name, threads, size, scores, _speedup(scores, False), _speedup(scores, True), work
    )
