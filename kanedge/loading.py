"""`kanedge.load`: any model, ready to predict."""

import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from kanedge import shipped
from kanedge.errors import CheckFailed, InputError, require_extra
from kanedge.runtime import backends
from kanedge.runtime.autotune import fastest_first
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.bundle import GRAPH, Bundle, open_bundle
from kanedge.runtime.spec import Spec
from kanedge.tasks import predictor_for
from kanedge.tasks.images.spec import ImageSpec

if TYPE_CHECKING:
    from kanedge.tasks.images.predictor import ImagePredictor
    from kanedge.tasks.signals.predictor import SignalPredictor
    from kanedge.tasks.volumes.predictor import VolumePredictor


def _default_threads() -> int:
    """Half the cores, up to four: more gain little, and decoding needs some too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(4, max(1, (cores or 1) // 2))


def _from_checkpoint(path: Path, threads: int | None) -> tuple[Spec, Backend]:
    require_extra("train", "Running a checkpoint")
    import torch

    from kanedge.models.checkpoint import load_checkpoint
    from kanedge.models.forward import TorchBackend

    if threads:
        torch.set_num_threads(threads)
    checkpoint = load_checkpoint(path, Spec)
    return checkpoint.spec, TorchBackend(checkpoint.network, checkpoint.spec)


def _expects_gpu(bundle: Bundle) -> bool:
    """Whether running on the CPU would be a fallback that is worth telling of."""
    return bundle.manifest.target not in ("cpu", "all") or backends.gpu_backend().is_expected()


def _gpu_backends(bundle: Bundle) -> list[str]:
    from kanedge.runtime import engine_order  # A machine with no GPU is spared its imports.

    return engine_order.fastest_first(bundle)


def _candidates(bundle: Bundle, threads: int, backend: str | None, brief: bool) -> Iterator[str]:
    if backend == backends.GPU:
        bundle.require_gpu_graph()
        yield from _gpu_backends(bundle)
    elif backend:
        yield backend
    else:
        if bundle.gpu_backends and _expects_gpu(bundle):
            yield from _gpu_backends(bundle)
        yield from fastest_first(bundle, threads, may_time=not brief)


def _from_bundle(
    path: Path, threads: int, backend: str | None, brief: bool
) -> tuple[Spec, Backend]:
    bundle = open_bundle(path)
    failures: list[str] = []
    for name in _candidates(bundle, threads, backend, brief):
        try:
            engine = bundle.start(name, threads)
        except CheckFailed as failure:
            failures.append(str(failure))
            continue
        engine.was_named = name == backend
        engine.fallback_reasons = tuple(dict.fromkeys(failures))
        for reason in engine.fallback_reasons:
            logging.getLogger("kanedge").warning("Stepped down to %s: %s", name, reason)
        return bundle.manifest.spec, engine
    raise CheckFailed("; ".join(dict.fromkeys(failures)))


def stored_spec(model: str) -> Spec:
    """Read without starting an engine or reading any weights."""
    if (path := shipped.locate(model)).is_dir():
        return open_bundle(path, checked=False).manifest.spec
    require_extra("train", "Running a checkpoint")
    from kanedge.models.checkpoint import read_header

    return read_header(path).spec


@overload
def load(
    model: Literal["leaf", "surface", "ultrasound", "ultrasound-finder"] = "leaf",
    threads: int | None = None,
    backend: str | None = None,
    grade_limits: tuple[float, float, float] | None = None,
    brief: bool = False,
) -> "ImagePredictor": ...
@overload
def load(
    model: str | os.PathLike[str],
    threads: int | None = None,
    backend: str | None = None,
    grade_limits: tuple[float, float, float] | None = None,
    brief: bool = False,
) -> "ImagePredictor | VolumePredictor | SignalPredictor": ...
def load(
    model: str | os.PathLike[str] = "leaf",
    threads: int | None = None,
    backend: str | None = None,
    grade_limits: tuple[float, float, float] | None = None,
    brief: bool = False,
) -> Any:
    """Load a model, ready to `predict` on the images, volumes or signals that it takes.

    Args:
        model: A shipped model's name, a bundle folder or a checkpoint.
        threads: For the network on a CPU. By default half the cores, up to four.
        backend: tensorrt, onnxruntime or openvino. By default, the first that passes the bundle's
            self-check: TensorRT's engines, then the CPU's back ends, each kind fastest first.
        grade_limits: The severities, in percent, at which mild, moderate and severe begin.
        brief: The job is too short to be worth timing the CPU's back ends for.
    """
    if threads is not None and not 1 <= threads <= 256:
        raise InputError(f"threads must be from 1 to 256, not {threads}")
    path = shipped.locate(model)
    if path.is_dir():
        spec, engine = _from_bundle(path, threads or _default_threads(), backend, brief)
    elif backend:
        raise InputError(f"a checkpoint runs on PyTorch. Export it to run it on {backend}.")
    else:
        spec, engine = _from_checkpoint(path, threads)
    name = model if model in shipped.NAMES else path.resolve().name
    digest = hashlib.sha256((path / GRAPH if path.is_dir() else path).read_bytes()).hexdigest()
    return predictor_for(spec.updated(grade_limits=grade_limits), engine, f"{name}@{digest[:8]}")


def load_for_images(*arguments: Any, **options: Any) -> "ImagePredictor":
    """As `load`, for a caller that has only images to give."""
    predictor: ImagePredictor = load(*arguments, **options)
    predictor.spec.as_kind(ImageSpec)
    return predictor
