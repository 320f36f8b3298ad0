"""Faults that are the user's to fix. The command line prints them without a traceback."""

import os
import shlex
import sys
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

_TRAIN = ["torch", "onnx", "safetensors", "matplotlib", "scipy"]
_STUDIO = ["starlette", "uvicorn", "psutil"]
_EXTRAS = {
    "volumes": ["scipy", "SimpleITK", "pydicom"],
    "ecg": ["edfio", "wfdb"],
    "train": _TRAIN,
    "sam": [*_TRAIN, "transformers"],
    "teacher": [*_TRAIN, "transformers"],
    "studio": _STUDIO,
    "cart": [*_STUDIO, "pydicom", "pynetdicom", "highdicom", "pyigtl"],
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


def _as_owner(*words: str) -> str:
    """A service's environment belongs to root."""
    locked = sys.prefix != sys.base_prefix and not os.access(sys.prefix, os.W_OK)
    return shlex.join(["sudo", *words] if locked else words)


def python_command(*arguments: str) -> str:
    """A command that changes the environment that is running, whether or not it is activated."""
    return _as_owner(sys.executable, *arguments)


def pip_command(*arguments: str) -> str:
    """It keeps NumPy 1 where that is in use, since ROS and a system's OpenCV are built for it."""
    import numpy as np

    install = ["install", *arguments, *(["numpy<2"] if np.__version__.startswith("1.") else [])]
    if find_spec("pip"):
        return python_command("-m", "pip", *install)
    return _as_owner("uv", "pip", *install, "--python", sys.executable)


def _packages_of(extra: str) -> list[str]:
    from importlib.metadata import distributions  # Slow to import, and seldom needed.

    from packaging.requirements import Requirement

    lines = next((found.requires for found in distributions(name="kanedge")), None) or ()
    return [
        line.partition(";")[0].strip()
        for line in lines
        if (marker := Requirement(line).marker)
        and marker.evaluate({"extra": extra})
        and not marker.evaluate({"extra": ""})
    ]


def how_to_install(extra: str) -> str:
    """A sentence that ends in a command, which needs no clone.

    It names the extra's own packages. Installing kanedge again could replace a system's OpenCV,
    and on a public index that name may be someone else's package.
    """
    checkout = Path(__file__).parents[1]  # For one that was never installed.
    return f"Run: {pip_command(*_packages_of(extra) or ['-e', f'{checkout}[{extra}]'])}"


def how_to_repair_jetson() -> str:
    """A sentence that ends in a command: the steps of the install script, on this environment."""
    return f"Run: {python_command('-m', 'kanedge.tools.jetson')}"


def require_extra(extra: str, job: str) -> None:
    if any(find_spec(module) is None for module in _EXTRAS[extra]):
        raise InputError(f"{job} needs the '{extra}' extra. {how_to_install(extra)}")


@dataclass(frozen=True)
class Failure:
    """An input that could not be processed, in a run that goes on with the others."""

    source: str
    error: str
