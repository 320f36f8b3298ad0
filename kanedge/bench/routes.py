"""One way of running a model. Each runs in a process of its own, so its memory is its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from kanedge.arrays import Array, Rgb
from kanedge.data.dataset import Dataset
from kanedge.evaluation import Evaluation, evaluate
from kanedge.loading import load
from kanedge.runtime.predictor import Predictor
from kanedge.runtime.resize import network_input
from kanedge.runtime.screening import unmeasurable
from kanedge.runtime.spec import ModelSpec


@dataclass(frozen=True)
class Route:
    name: str
    engine: str
    path: Path
    spec: ModelSpec
    ours: bool = False


def stock_input(pixels: Rgb, spec: ModelSpec) -> Array:
    normal = (pixels / 255 - spec.mean) / spec.std
    return np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)


class _Stock:
    def __init__(self, route: Route, threads: int) -> None:
        self.name, self._spec = route.name, route.spec
        self.network: Callable[[Array], Any] = getattr(self, f"_{route.engine}")(
            route.path, threads
        )

    def _pytorch(self, path: Path, threads: int) -> Callable[[Array], Any]:
        import torch

        from kanedge.layers.kan import with_recursion
        from kanedge.models.checkpoint import load_checkpoint

        torch.set_num_threads(threads)
        network = with_recursion(load_checkpoint(path).network).requires_grad_(False)
        last = torch.channels_last
        return lambda x: network(torch.from_numpy(x).contiguous(memory_format=last)).numpy()

    def _onnxruntime(self, path: Path, threads: int) -> Callable[[Array], Any]:
        from kanedge.runtime.backends.onnxruntime_engine import session

        running = session(path.read_bytes(), threads)
        return lambda x: running.run(None, {"input0": x})[0]

    def _openvino(self, path: Path, threads: int) -> Callable[[Array], Any]:
        from kanedge.runtime.backends.openvino_engine import request

        running = request(path, threads)
        return lambda x: running.infer([x], share_inputs=True)[0]

    def logits(self, pixels: Rgb) -> Array:
        return np.ascontiguousarray(self.network(stock_input(pixels, self._spec))[0])


@cache
def _running(route: Route, threads: int) -> Predictor:
    cv2.setNumThreads(threads)
    if route.ours:
        return load(route.path, threads, route.engine)
    return Predictor(route.spec, _Stock(route, threads))


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def take_turn(route: Route, threads: int, frame: Rgb, seconds: float) -> list[float]:
    """Latencies: of our whole `predict`, but of a stock route's network alone."""
    model, given = _running(route, threads), frame
    call: Callable[[Array], object] = model.predict
    if isinstance(model.backend, _Stock):
        call, given = (
            model.backend.network,
            stock_input(network_input(frame, model.spec), model.spec),
        )
    call(given)  # The turn before this one has emptied the caches.
    times: list[float] = []
    while sum(times) < 1000 * seconds:
        times.append(_milliseconds(lambda: call(given)))
    return times


def stage_times(route: Route, threads: int, frame: Rgb) -> dict[str, float]:
    model, size = _running(route, threads), (frame.shape[1], frame.shape[0])
    pixels = network_input(frame, model.spec)
    logits = model.backend.logits(pixels)
    stages: dict[str, Callable[[], object]] = {
        "resize": lambda: unmeasurable(network_input(frame, model.spec), model.spec),
        "network": lambda: model.backend.logits(pixels),
        "measure": lambda: model.interpret(pixels, logits, size),
    }
    return {
        name: float(np.median([_milliseconds(run) for _ in range(15)]))
        for name, run in stages.items()
    }


def memory_mb() -> float:
    return float(psutil.Process().memory_info().rss) / 1e6


def masks(route: Route, threads: int, images: list[Rgb]) -> Array:
    return np.stack([_running(route, threads).predict(pixels).mask for pixels in images])


def accuracy(route: Route, threads: int, dataset: Dataset) -> Evaluation:
    return evaluate(_running(route, threads), dataset, dataset.val)
