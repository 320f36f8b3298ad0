"""What a latency depends on: hardware, versions, power mode, clocks and temperatures.

It is made to be attached to a public report, so it names no host, user, serial number or path.
Whatever a device does not offer is None or left out.
"""

import os
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from kanedge import __version__
from kanedge.errors import KanedgeError
from kanedge.runtime import backends
from kanedge.runtime.backends import cuda, tensorrt_builder

SYS = Path("/sys")
_CPUINFO = Path("/proc/cpuinfo")
_SMI_FIELDS = "clocks.sm,clocks.max.sm,clocks.mem,clocks.max.mem,temperature.gpu"


@dataclass(frozen=True)
class Clock:
    mhz: float
    min_mhz: float | None
    max_mhz: float | None
    """The power mode's limit. After `jetson_clocks`, the minimum is the same."""
    governor: str | None


@dataclass(frozen=True)
class Readings:
    clocks: dict[str, Clock]
    celsius: dict[str, float]


@dataclass(frozen=True)
class Device:
    board: str | None
    cpu: str
    cores: int | None
    """Those that are switched on."""
    gpu: str | None
    power_mode: str | None
    versions: dict[str, str]


def _text(path: Path) -> str | None:
    # An Orin's sensors that are powered down fail to read, or give None.
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return (file.read(4096) or b"").decode(errors="replace").strip("\0\n ") or None
    return None


def _number(text: str | None, per: float = 1) -> float | None:
    return float(text) / per if text and re.fullmatch(r" *-?[\d.]+\s*", text) else None


def _output(*command: str) -> str:
    """Whatever its exit status: without root, nvpmodel may fail after it has named the mode."""
    with suppress(OSError, subprocess.TimeoutExpired):
        done = subprocess.run(command, capture_output=True, timeout=5, stdin=subprocess.DEVNULL)
        return done.stdout.decode(errors="replace")
    return ""


def _smi(fields: str) -> list[str]:
    """Of the first GPU. A Jetson answers [N/A] for most."""
    answer = _output("nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader,nounits")
    values = answer.partition("\n")[0].split(", ")
    return values if len(values) == len(fields.split(",")) else [""] * len(fields.split(","))


def power_mode() -> str | None:
    """A Jetson's, such as 15W or MAXN, or a card's power limit."""
    if mode := re.search(r"NV Power Mode: *(\S+)", _output("nvpmodel", "-q")):
        return mode[1]
    watts = _number(_smi("power.limit")[0])
    return f"{watts:g}W" if watts else None


def _clock(folder: Path, prefix: str, per_mhz: float) -> Clock | None:
    now, least, most = (
        _number(_text(folder / f"{prefix}{name}_freq"), per_mhz) for name in ("cur", "min", "max")
    )
    return Clock(now, least, most, _text(folder / f"{prefix}governor")) if now else None


def readings() -> Readings:
    """Clocks follow the load, so take these straight after the work that they describe."""
    # A Jetson's GPU and memory are among the devfreq devices.
    clocks = {part.name: _clock(part, "", 1e6) for part in sorted(SYS.glob("class/devfreq/*"))}
    for cluster in sorted(SYS.glob("devices/system/cpu/cpufreq/policy*")):
        clocks[cluster.name.replace("policy", "cpu")] = _clock(cluster, "scaling_", 1e3)
    celsius = {
        _text(zone / "type") or zone.name: _number(_text(zone / "temp"), 1e3)
        for zone in sorted(SYS.glob("class/thermal/thermal_zone*"))
    }
    core, most_core, memory, most_memory, celsius["gpu"] = map(_number, _smi(_SMI_FIELDS))
    for name, now, most in (("gpu", core, most_core), ("gpu-memory", memory, most_memory)):
        clocks[name] = Clock(now, None, most, None) if now else None
    return Readings(
        {name: clock for name, clock in clocks.items() if clock},
        {name: degrees for name, degrees in celsius.items() if degrees is not None},
    )


def _versions() -> dict[str, str]:
    found = {
        "kanedge": __version__,
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "opencv": cv2.__version__,
    }
    if release := re.match(r"# R(\d+).*?REVISION: ([\d.]+)", _text(cuda.TEGRA_RELEASE) or ""):
        found["jetson-linux"] = f"{release[1]}.{release[2]}"
    for name in backends.installed():
        with suppress(KanedgeError):
            found[name] = backends.version(name)
    with suppress(KanedgeError):
        trt = tensorrt_builder.library()
        found[trt.__name__] = trt.__version__
    with suppress(KanedgeError):
        driver = cuda.gpu().driver.get_driver_version()
        found["cuda-driver"] = f"{driver // 1000}.{driver % 1000 // 10}"
    return found


def describe() -> Device:
    cpu, gpu = re.search(r"model name\s*: (.+)", _text(_CPUINFO) or ""), None
    with suppress(KanedgeError):
        gpu = cuda.gpu().name
    return Device(
        board=_text(SYS / "firmware/devicetree/base/model"),
        cpu=cpu[1] if cpu else platform.machine(),
        cores=os.cpu_count(),
        gpu=gpu,
        power_mode=power_mode(),
        versions=_versions(),
    )
