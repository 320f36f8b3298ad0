"""What this device has, what is missing, and the command that fixes it."""

import os
import platform
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from kanedge import __version__, shipped
from kanedge.errors import (
    InputError,
    KanedgeError,
    how_to_repair_jetson,
    pip_command,
    require_extra,
)
from kanedge.io import csi
from kanedge.runtime import backends
from kanedge.runtime.backends import cuda, engine_cache, tensorrt_builder
from kanedge.runtime.bundle import open_bundle
from kanedge.tools import device_state

_EXTRAS = {
    "train": "Training and exporting",
    "volumes": "Scoring volumes",
    "ecg": "Reading ECG recordings",
    "bench": "Timing the baselines",
    "studio": "The studio",
    "cart": "The cart",
    "bags": "Reading ROS bags",
}
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY = "0x10de", "0x03"


@dataclass(frozen=True)
class Check:
    part: str
    state: Literal["ok", "absent", "fault"]
    """What is absent is not needed here. A fault is."""
    detail: str


def _checked(part: str, look: Callable[[], str], needed: bool = True) -> Check:
    try:
        return Check(part, "ok", look())
    except KanedgeError as error:
        return Check(part, "fault" if needed else "absent", str(error))


def _has_nvidia_hardware() -> bool:
    on_pci = (
        (card / "vendor").read_text().startswith(_NVIDIA)
        and (card / "class").read_text().startswith(_DISPLAY)
        for card in _PCI_DEVICES.glob("*")
    )
    return cuda.TEGRA_RELEASE.exists() or any(on_pci)


def _cpu() -> str:
    engines = ", ".join(f"{name} {backends.version(name)}" for name in backends.installed())
    return f"{platform.machine()}, {os.cpu_count()} cores, with {engines}"


def _driver() -> str:
    cuda.require_driver()
    return "installed"


def _gpu() -> str:
    gpu = cuda.gpu()
    major, minor = gpu.capability
    return f"{gpu.name}, compute capability {major}.{minor}, {gpu.free_bytes() >> 20} MiB free"


def _tensorrt() -> str:
    trt = tensorrt_builder.library()
    return f"{trt.__name__} {trt.__version__}"


def _replay() -> str:
    if cuda.graph_bindings() is None:
        advice = cuda.remedy(how_to_repair_jetson(), f"Run: {pip_command('cuda-bindings')}")
        raise InputError(f"each kernel is launched alone, which is slower. {advice}")
    return "through cuda-bindings"


def _cache() -> str:
    folder, files = engine_cache.folder(), engine_cache.files()
    if damaged := [path for path in files if engine_cache.read(path) is None]:
        raise InputError(f"{len(damaged)} of its files are damaged. Run: rm -r '{folder}'")
    if not os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK):
        raise InputError(f"{folder} cannot be written. Run: export XDG_CACHE_HOME=FOLDER")
    return f"{sum(path.suffix == '.plan' for path in files)} engines in {folder}"


def _gstreamer() -> str:
    if not csi.has_gstreamer():
        raise InputError(csi.NO_GSTREAMER)
    return "OpenCV has GStreamer"


def _gpu_checks() -> Iterator[Check]:
    if cuda.TEGRA_RELEASE.exists():
        yield Check("Jetson", "ok", cuda.TEGRA_RELEASE.read_text().partition("\n")[0].strip("# "))
        if mode := device_state.power_mode():
            yield Check("power mode", "ok", mode)
        yield _checked("CSI cameras", _gstreamer, needed=False)
    if not _has_nvidia_hardware() and not cuda.has_driver():
        yield Check("GPU", "absent", "no NVIDIA GPU or driver was found, so models run on the CPU")
        yield _checked("TensorRT", _tensorrt, needed=False)
        return
    yield (driver := _checked("NVIDIA driver", _driver))
    if driver.state == "ok":
        yield _checked("GPU", _gpu)
    yield _checked("TensorRT", _tensorrt)
    yield _checked("CUDA graphs", _replay, needed=False)
    yield _checked("engine cache", _cache)


def _model(name: str) -> str:
    open_bundle(shipped.locate(name)).start(backends.NAMES[0], 1)
    return f"passes its self-check on the CPU. To check it on a GPU, run: kanedge build {name}"


def _extra(extra: str) -> str:
    require_extra(extra, _EXTRAS[extra])
    return "installed"


def examine() -> list[Check]:
    libraries = f"NumPy {np.__version__}, OpenCV {cv2.__version__}"
    software = f"{__version__} on Python {platform.python_version()}, {libraries}"
    cpu = _checked("CPU", _cpu)
    models = shipped.NAMES if cpu.state == "ok" else ()  # Each would only repeat the CPU's fault.
    return [
        Check("kanedge", "ok", software),
        cpu,
        *_gpu_checks(),
        *(_checked(f"model {name}", partial(_model, name)) for name in models),
        *(_checked(f"extra {name}", partial(_extra, name), needed=False) for name in _EXTRAS),
    ]
