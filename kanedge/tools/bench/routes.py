"""One way of running a model. Each runs in a process of its own, so its memory is its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil

from kanedge import tasks
from kanedge.arrays import Array, Mask, Rgb
from kanedge.loading import load
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec
from kanedge.runtime.timing import latencies
from kanedge.tasks import predictor_for


@dataclass(frozen=True)
class Route:
    name: str
    engine: str
    path: Path
    spec: Spec
    ours: bool = False
    gpu: bool = False


def baseline_input(pixels: Rgb, spec: Spec) -> Array:
    mean, std = spec.scaling
    return np.ascontiguousarray(np.moveaxis((pixels / 255 - mean) / std, -1, 0)[None], np.float32)


def baseline_tensorrt(graph: bytes) -> Callable[[Array], Array]:
    """It gets the same pinned buffers and graph replay as ours."""
    from kanedge.runtime.backends.tensorrt import Session

    session = Session(graph, "baseline")
    return lambda x: next(iter(session.run(partial(np.copyto, src=x)).values()))


class _Baseline(Backend):
    def __init__(self, route: Route, threads: int) -> None:
        self.name, self._spec = route.name, route.spec
        self.network: Callable[[Array], Any] = getattr(self, f"_{route.engine}")(
            route.path, threads
        )

    def _pytorch(self, path: Path, threads: int, device: str = "cpu") -> Callable[[Array], Any]:
        import torch

        from kanedge.layers.kan import with_recursion
        from kanedge.models.checkpoint import load_checkpoint

        torch.set_num_threads(threads)
        network = (
            with_recursion(load_checkpoint(path, Spec).network).requires_grad_(False).to(device)
        )
        last = torch.channels_last if len(self._spec.size) == 2 else torch.channels_last_3d
        return lambda x: network(torch.from_numpy(x).to(device, memory_format=last)).cpu().numpy()

    def _pytorch_cuda(self, path: Path, threads: int) -> Callable[[Array], Any]:
        return self._pytorch(path, threads, "cuda")

    def _tensorrt(self, path: Path, threads: int) -> Callable[[Array], Any]:
        return baseline_tensorrt(path.read_bytes())

    def _onnxruntime(self, path: Path, threads: int) -> Callable[[Array], Any]:
        from kanedge.runtime.backends.onnxruntime import session

        running = session(path.read_bytes(), threads)
        return lambda x: running.run(None, {"input0": x})[0]

    def _openvino(self, path: Path, threads: int) -> Callable[[Array], Any]:
        from kanedge.runtime.backends.openvino import request

        running = request(path, threads)
        return lambda x: running.infer([x], share_inputs=True)[0]

    def logits(self, pixels: Rgb) -> Array:
        return np.ascontiguousarray(self.network(baseline_input(pixels, self._spec))[0], np.float32)


@cache
def _running(route: Route, threads: int) -> Any:
    cv2.setNumThreads(threads)
    if route.ours:
        return load(route.path, threads, route.engine)
    return predictor_for(route.spec, _Baseline(route, threads))


class _TimedBackend(Backend):
    """One `predict`, with what its network was given and when. A tiled model runs it often."""

    def __init__(self, model: Any, given: tuple[Any, ...]) -> None:
        self._backend: Backend = model.backend
        self.inputs: list[Rgb] = []
        self._spans: list[tuple[float, float]] = []
        watched = predictor_for(model.spec, self)
        self._start = time.perf_counter()
        watched.predict(*given)
        self._end = time.perf_counter()

    def segment(self, pixels: Rgb) -> tuple[Array, Mask | None]:
        start = time.perf_counter()
        outputs = self._backend.segment(pixels)
        self._spans.append((start, time.perf_counter()))
        self.inputs.append(pixels)
        return outputs

    def logits(self, pixels: Rgb) -> Array:
        return self.segment(pixels)[0]

    def stages(self) -> dict[str, float]:
        before = self._spans[0][0] - self._start
        network = sum(end - start for start, end in self._spans)
        after = self._end - self._start - before - network
        return {"resize": 1000 * before, "network": 1000 * network, "measure": 1000 * after}


def take_turn(route: Route, threads: int, given: tuple[Any, ...], seconds: float) -> list[float]:
    """Milliseconds: of our whole `predict`, but of a baseline's network alone."""
    model = _running(route, threads)
    if not isinstance(baseline := model.backend, _Baseline):
        return latencies(partial(model.predict, *given), seconds)
    inputs = [baseline_input(pixels, model.spec) for pixels in _TimedBackend(model, given).inputs]
    return latencies(lambda: [baseline.network(x) for x in inputs], seconds)


def stage_times(route: Route, threads: int, given: tuple[Any, ...]) -> dict[str, float]:
    runs = [_TimedBackend(_running(route, threads), given).stages() for _ in range(15)]
    return {name: float(np.median([run[name] for run in runs])) for name in runs[0]}


def memory_mb() -> float:
    return float(psutil.Process().memory_info().rss) / 1e6


def decisions(route: Route, threads: int, images: list[Rgb]) -> Array:
    task = tasks.of(route.spec).module("benchmark")
    return np.stack([task.decisions(_running(route, threads), pixels) for pixels in images])


def accuracy(route: Route, threads: int, dataset: Any) -> tuple[Any, dict[str, float | None]]:
    return tasks.of(route.spec).module("benchmark").accuracy(_running(route, threads), dataset)
