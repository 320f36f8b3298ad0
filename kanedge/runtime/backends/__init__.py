"""The registry of back ends. Each is a module here, named for the package that it needs."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from kanedge.errors import InputError, how_to_install
from kanedge.runtime.backends.base import Backend

_CPU_CLASSES = {"onnxruntime": "OnnxRuntimeBackend", "openvino": "OpenVinoBackend"}
NAMES = tuple(_CPU_CLASSES)
"""For CPUs. The first is always installed."""
GPU = "tensorrt"
GPU_FP16 = f"{GPU}-fp16"
GPU_NAMES = (f"{GPU}-int8", GPU_FP16)


def installed() -> list[str]:
    return [name for name in NAMES if find_spec(name)]


def version(name: str) -> str:
    """Of a CPU back end's package."""
    _require_usable(name)
    return import_module(name).__version__.split("-")[0]


def _require_usable(name: str) -> None:
    if name not in installed():
        raise InputError(f"{name} is not installed. {how_to_install(name)}")
    if name == NAMES[0]:
        import_module(f"{__name__}.offline_cores").require_safe_import()


def gpu_backend() -> Any:
    return import_module(f"{__name__}.{GPU}").TensorRTBackend


def start(name: str, graph: bytes, threads: int, fresh: bool = False) -> Backend:
    """`fresh` builds a GPU's engine again even if it is cached."""
    if name in GPU_NAMES:
        return gpu_backend()(graph, name, fresh)
    if name not in NAMES:
        raise InputError(
            f"no back end '{name}'. Choose from: {', '.join((GPU, *GPU_NAMES, *NAMES))}"
        )
    _require_usable(name)
    return getattr(import_module(f"{__name__}.{name}"), _CPU_CLASSES[name])(graph, threads)
