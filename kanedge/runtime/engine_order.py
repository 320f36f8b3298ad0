"""Which of a bundle's GPU engines is fastest on this device. INT8 need not be.

`kanedge build` times them. The result is kept beside the engines, and is valid as long as they are.
"""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import median

from kanedge.runtime.backends import engine_cache, tensorrt
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.backends.cuda import GpuError
from kanedge.runtime.bundle import Bundle
from kanedge.runtime.timing import in_turns

_ROUNDS, _TURN_SECONDS = 5, 0.1


def _path(bundle: Bundle) -> Path:
    graphs = [bundle.manifest.sha256[bundle.manifest.graphs[name]] for name in bundle.gpu_backends]
    return engine_cache.path_for("latencies", (graphs, tensorrt.setting()))


def time_engines(bundle: Bundle, engines: Mapping[str, Backend]) -> dict[str, float]:
    """The median milliseconds of each, copies included. Later loads go by them."""
    pixels = bundle.probe()[0]
    calls = {name: partial(engine.segment, pixels) for name, engine in engines.items()}
    with engine_cache.locked():  # Another process's build would spoil the timings.
        times = in_turns(calls, _ROUNDS, _TURN_SECONDS)
        medians = {name: median(each) for name, each in times.items()}
        engine_cache.write(_path(bundle), json.dumps(medians).encode())
    return medians


def fastest_first(bundle: Bundle) -> list[str]:
    """The bundle's own order until all are timed, so that a failing engine is tried and told of."""
    try:
        medians = json.loads(engine_cache.read(_path(bundle)) or "{}")
    except GpuError:  # Starting an engine will say so.
        return bundle.gpu_backends
    if medians.keys() != set(bundle.gpu_backends):
        return bundle.gpu_backends
    return sorted(medians, key=medians.get)
