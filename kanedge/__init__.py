"""Kolmogorov-Arnold segmentation models, compiled to fast, checked INT8."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from kanedge import offline
from kanedge.errors import CheckFailed, InputError, KanedgeError

if TYPE_CHECKING:
    from kanedge.exporting import export
    from kanedge.loading import load
    from kanedge.tools.bench.benchmark import benchmark

__version__ = "0.4.0"
__all__ = ["CheckFailed", "InputError", "KanedgeError", "benchmark", "export", "load"]

offline.turn_off_telemetry()

_LAZY = {
    "load": "kanedge.loading",
    "export": "kanedge.exporting",
    "benchmark": "kanedge.tools.bench.benchmark",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'kanedge' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
