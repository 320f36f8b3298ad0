"""Faults that are the user's to fix. The command line prints them without a traceback."""

import shlex
from dataclasses import dataclass
from importlib.util import find_spec

_TRAIN = ["torch", "onnx", "safetensors", "matplotlib", "scipy"]
_EXTRAS = {
    "volumes": ["scipy", "SimpleITK"],
    "ecg": ["edfio", "wfdb"],
    "train": _TRAIN,
    "sam": [*_TRAIN, "transformers"],
    "teacher": [*_TRAIN, "transformers"],
    "studio": ["starlette", "uvicorn"],
    "cart": ["starlette", "uvicorn", "pydicom", "pynetdicom", "highdicom", "pyigtl"],
    "bags": ["rosbags"],
    "demo": [*_TRAIN, "amqtt"],
    "bench": [*_TRAIN, "psutil", "openvino", "nncf"],
    "recipes": [*_TRAIN, "huggingface_hub", "transformers"],
}


class KanedgeError(Exception):
    exit_status = 2


class InputError(KanedgeError, ValueError):
    """Wrong usage, or an input that cannot be used."""


class CheckFailed(KanedgeError):
    """The gate or a bundle's self-check said no."""

    exit_status = 1


def how_to_install(extra: str) -> str:
    """A sentence that ends in a command.

    Whoever installed a wheel or a URL may have no folder, so they get the extra's own packages.
    It never names kanedge itself: on a public index, that may be someone else's package.
    """
    from importlib.metadata import distributions  # Slow to import, and seldom needed.

    for found in distributions(name="kanedge"):
        if "dir_info" not in (found.read_text("direct_url.json") or ""):
            lines = (line.partition(";") for line in found.requires or ())
            wanted = [package for package, _, marker in lines if f"'{extra}'" in marker]
            return f"Run: pip install {shlex.join(wanted)}"
    return f"In kanedge's folder, run: pip install '.[{extra}]'"


def require_extra(extra: str, job: str) -> None:
    if any(find_spec(module) is None for module in _EXTRAS[extra]):
        raise InputError(f"{job} needs the '{extra}' extra. {how_to_install(extra)}")


@dataclass(frozen=True)
class Failure:
    """An input that could not be processed, in a run that goes on with the others."""

    source: str
    error: str
