"""Kolmogorov-Arnold segmentation models, compiled to fast, checked INT8."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from kanedge import offline
from kanedge.errors import CheckFailed, InputError, KanedgeError

if TYPE_CHECKING:
    from kanedge.exporting import export
    from kanedge.loading import load

__version__ = "0.3.0"
__all__ = ["CheckFailed", "InputError", "KanedgeError", "export", "load"]

offline.turn_off_telemetry()

_LAZY = {"load": "kanedge.loading", "export": "kanedge.exporting"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'kanedge' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
