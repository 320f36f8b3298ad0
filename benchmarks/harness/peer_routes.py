"""A peer's ways from a frame to a mask: onnxruntime and OpenVINO, as they come and in INT8."""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from torch import nn

from harness.timing import in_turn
from kanedge.arrays import Array, Mask, Rgb
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.backends.onnxruntime import session
from kanedge.runtime.backends.openvino import request
from kanedge.runtime.masks import class_mask
from kanedge.tasks.images.spec import ImageSpec
from kanedge.tools.bench.baselines import baseline_routes

Network = Callable[[Array], Array]
Route = tuple[str, str, Path]
"""Its name, its engine and its file."""


def write_routes(
    build: Callable[[int], nn.Module], spec: ImageSpec, images: list[Rgb], folder: Path
) -> list[Route]:
    """Speed does not depend on the weights, so they stay as they start."""
    if not (index := folder / "routes.json").exists():
        folder.mkdir(exist_ok=True)
        model = Checkpoint(build(len(spec.classes)).eval(), spec)
        routes = baseline_routes(model, folder, images[:2], folder, tensorrt=False)
        found = [(r.name, r.engine, r.path.name) for r in routes if r.path != folder]
        index.write_text(json.dumps(found))
    return [(name, engine, folder / file) for name, engine, file in json.loads(index.read_text())]


def _started(engine: str, path: Path) -> Network:
    if engine == "openvino":
        compiled = request(path, 1)
        return lambda x: compiled.infer([x], share_inputs=True, share_outputs=True)[0]
    running = session(path.read_bytes(), 1)
    return lambda x: running.run(None, {"input0": x})[0]


def fastest_route(routes: list[Route], spec: ImageSpec) -> tuple[Network, dict[str, float]]:
    """That network, and each route's milliseconds at its best settings."""
    x = np.random.default_rng(0).random((1, 3, *spec.size[::-1]), np.float32)
    networks = [_started(engine, path) for _, engine, path in routes]
    calls = {index: partial(network, x) for index, network in enumerate(networks)}
    times = in_turn(calls, rounds=3, repeats=5, clock=time.process_time)
    order = sorted(times, key=times.get)
    return networks[order[0]], {routes[index][0]: times[index] for index in reversed(order)}


def to_mask(network: Network, spec: ImageSpec, rgb: Rgb) -> Mask:
    """As cheaply as it can be had: a plain linear resize, and a mask only of the input's size."""
    planes = np.array(cv2.split(cv2.resize(rgb, spec.size)), np.float32)
    planes *= 1 / 255
    output = network(planes[None])[0]
    return output if output.ndim == 2 else class_mask(output, spec.size)
