"""`kanedge bench` on a device: a bundle's latency on each back end there. It needs no torch."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from kanedge import shipped, tasks
from kanedge.arrays import Size
from kanedge.errors import InputError
from kanedge.progress import say
from kanedge.runtime import backends
from kanedge.runtime.backends import cuda, engine_cache
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.bundle import GRAPH, Bundle, open_bundle
from kanedge.runtime.timing import in_turns
from kanedge.tools import device_state
from kanedge.tools.engines import start_each

_TURN_SECONDS = 0.25


@dataclass(frozen=True)
class Latency:
    median_ms: float
    p99_ms: float
    runs: int

    @classmethod
    def of(cls, times: list[float]) -> "Latency":
        return cls(float(np.median(times)), float(np.percentile(times, 99)), len(times))


@dataclass(frozen=True)
class BackendScore:
    backend: str
    error: str | None = None
    """Why it could not be timed."""
    network: Latency | None = None
    """On a GPU, with the copies to and from it."""
    predict: Latency | None = None
    readings: device_state.Readings | None = None
    """Straight after its last turn."""


@dataclass(frozen=True)
class DeviceBenchmark:
    time: str
    model: str
    """With a digest of its graph, as in results."""
    precision: str
    frame: tuple[int, ...]
    threads: int
    device: device_state.Device
    backends: list[BackendScore]


def _names(bundle: Bundle) -> list[str]:
    """A GPU that should work and does not gets a row with the reason."""
    expected = cuda.TEGRA_RELEASE.exists() or cuda.has_driver()
    if expected and not bundle.gpu_backends:
        say("This bundle has no GPU graph. Export it with --target jetson-orin or rtx to time one.")
    return [*(bundle.gpu_backends if expected else ()), *backends.installed()]


def _without_folders(message: str, bundle: Bundle) -> str:
    """A folder's name may be a person's. These are the ones that an engine's errors name."""
    labels = {str(bundle.folder): "BUNDLE", sys.prefix: "ENVIRONMENT", str(Path.home()): "~"}
    for folder, label in labels.items():
        message = re.sub(rf"(?<![\w/-]){re.escape(folder)}(?=[/:]| fails)", label, message)
    return message


def _timed(
    bundle: Bundle, running: dict[str, Backend], given: tuple[object, ...], rounds: int
) -> list[BackendScore]:
    spec, pixels = bundle.manifest.spec, bundle.probe()[0]
    calls: dict[tuple[str, str], Callable[[], object]] = {}
    for name, backend in running.items():
        calls[name, "predict"] = partial(tasks.predictor_for(spec, backend).predict, *given)
        calls[name, "network"] = partial(backend.segment, pixels)
    readings: dict[str, device_state.Readings] = {}

    def take_readings(turn: tuple[str, str]) -> None:
        if turn[1] == "network":
            readings[turn[0]] = device_state.readings()

    with engine_cache.locked():  # Another process's build would spoil the timings.
        times = in_turns(calls, rounds, _TURN_SECONDS / 2, take_readings)
    return [
        BackendScore(
            name,
            network=Latency.of(times[name, "network"]),
            predict=Latency.of(times[name, "predict"]),
            readings=readings[name],
        )
        for name in running
    ]


def benchmark(model: str, threads: int, rounds: int, frame: Size | None = None) -> DeviceBenchmark:
    """Time each back end that passes the bundle's self-check, on its synthetic probe."""
    if not (path := shipped.locate(model)).is_dir():
        raise InputError(
            f"{path} is not a bundle, which is what a device runs. Export it first. "
            "Or time it beside the baselines, which needs the bench extra and no --device."
        )
    bundle = open_bundle(path)
    spec = bundle.manifest.spec
    given = tasks.of(spec).module("benchmark").arguments(spec, bundle.probe()[0], frame)
    cv2.setNumThreads(threads)
    running, faults = start_each(bundle, _names(bundle), threads)
    for name, fault in faults.items():
        say(f"{name} is left out: {fault}")
    scores = _timed(bundle, running, given, rounds)
    scores += [
        BackendScore(name, _without_folders(fault, bundle)) for name, fault in faults.items()
    ]
    name = model if model in shipped.NAMES else path.resolve().name
    return DeviceBenchmark(
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        model=f"{name}@{bundle.manifest.sha256[GRAPH][:8]}",
        precision=bundle.manifest.precision,
        frame=frame or spec.size,
        threads=threads,
        device=device_state.describe(),
        backends=scores,
    )
