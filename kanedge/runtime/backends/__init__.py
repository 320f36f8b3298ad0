"""Engines that run a bundle's graph. Each is a module here with a class `Engine`."""

import importlib
from importlib.util import find_spec

from kanedge.errors import InputError
from kanedge.runtime.predictor import Backend

NAMES = ("onnxruntime", "openvino")
"""Each is also the name of the package that it needs. The first is always installed."""


def installed() -> list[str]:
    return [name for name in NAMES if find_spec(name)]


def start(name: str, graph: bytes, threads: int) -> Backend:
    if name not in NAMES:
        raise InputError(f"no back end '{name}'. Choose from: {', '.join(NAMES)}")
    if name not in installed():
        raise InputError(
            f"{name} is not installed. In kanedge's folder, run: pip install '.[{name}]'"
        )
    engine: Backend = importlib.import_module(f"{__name__}.{name}_engine").Engine(graph, threads)
    return engine
