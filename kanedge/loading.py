"""`kanedge.load`: any model, ready to predict."""

import hashlib
import logging
import os
from pathlib import Path

from kanedge import shipped
from kanedge.errors import CheckFailed, InputError, require_extra
from kanedge.runtime.bundle import GRAPH, open_bundle
from kanedge.runtime.predictor import Predictor
from kanedge.runtime.race import fastest_first


def _default_threads() -> int:
    """Half the cores, up to four: more gain little, and decoding needs some too."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(4, max(1, (cores or 1) // 2))


def _from_checkpoint(path: Path, threads: int | None) -> Predictor:
    require_extra("train", "Running a checkpoint")
    import torch

    from kanedge.models.checkpoint import load_checkpoint
    from kanedge.models.forward import TorchBackend

    if threads:
        torch.set_num_threads(threads)
    checkpoint = load_checkpoint(path)
    return Predictor(checkpoint.spec, TorchBackend(checkpoint.network, checkpoint.spec))


def _from_bundle(path: Path, threads: int, backend: str | None, brief: bool) -> Predictor:
    bundle = open_bundle(path)
    *others, last = [backend] if backend else fastest_first(bundle, threads, may_time=not brief)
    for name in others:
        try:
            return Predictor(bundle.manifest.spec, bundle.start(name, threads))
        except CheckFailed as failure:
            logging.getLogger("kanedge").warning("%s. Trying the next back end.", failure)
    return Predictor(bundle.manifest.spec, bundle.start(last, threads))


def load(
    model: str | os.PathLike[str] = "leaf",
    threads: int | None = None,
    backend: str | None = None,
    grade_limits: tuple[float, float, float] | None = None,
    brief: bool = False,
) -> Predictor:
    """Load a shipped model's name, a bundle folder or a checkpoint.

    A bundle runs on the fastest installed back end that passes its self-check, unless `backend`
    names one. `brief` says that the job is too short to be worth timing them for.
    """
    if threads is not None and not 1 <= threads <= 256:
        raise InputError(f"threads must be from 1 to 256, not {threads}")
    path = shipped.locate(model)
    if path.is_dir():
        predictor = _from_bundle(path, threads or _default_threads(), backend, brief)
    elif backend:
        raise InputError(f"a checkpoint runs on PyTorch. Export it to run it on {backend}.")
    else:
        predictor = _from_checkpoint(path, threads)
    name = model if model in shipped.NAMES else path.resolve().name
    digest = hashlib.sha256((path / GRAPH if path.is_dir() else path).read_bytes()).hexdigest()
    spec = predictor.spec.updated(grade_limits=grade_limits)
    return Predictor(spec, predictor.backend, f"{name}@{digest[:8]}")
