"""Engines that run a bundle's graph. Each is a module here with a class `Engine`."""

import importlib
from importlib.util import find_spec

from kanedge.errors import InputError, how_to_install
from kanedge.runtime.backends.base import Backend, BaseEngine

NAMES = ("onnxruntime", "openvino")
"""For CPUs. Each is also the name of the package that it needs. The first is always installed."""
GPU_INT8, GPU_FP16 = GPU_NAMES = ("tensorrt-int8", "tensorrt-fp16")


def installed() -> list[str]:
    return [name for name in NAMES if find_spec(name)]


def passed_over(backend: Backend) -> tuple[str, ...]:
    """Why the runtime stepped down to this back end, if it did."""
    return backend.passed_over if isinstance(backend, BaseEngine) else ()


def start(name: str, graph: bytes, threads: int, fresh: bool = False) -> BaseEngine:
    """`fresh` builds a GPU's engine again even if it is cached."""
    if name in GPU_NAMES:
        return importlib.import_module(f"{__name__}.tensorrt_engine").Engine(graph, name, fresh)
    if name not in NAMES:
        choices = ", ".join(("tensorrt", *GPU_NAMES, *NAMES))
        raise InputError(f"no back end '{name}'. Choose from: {choices}")
    if name not in installed():
        raise InputError(f"{name} is not installed. {how_to_install(name)}")
    return importlib.import_module(f"{__name__}.{name}_engine").Engine(graph, threads)
