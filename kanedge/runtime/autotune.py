"""Which back end runs a bundle fastest on this machine.

Each is timed once, in a process of its own so that the losers cost no memory, and the order is
remembered until the bundle, the processor, the thread count or a back end's version changes.
"""

import hashlib
import json
import platform
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import cv2
from platformdirs import user_cache_path

from kanedge.files import write_whole
from kanedge.runtime import backends
from kanedge.runtime.bundle import Bundle, open_bundle

_HEAD_START = 1.05  # A near tie goes to the default, which loads sooner and is smaller.
_TIMEOUT_SECONDS = 120


def _memo(bundle: Bundle, names: list[str], threads: int) -> Path:
    origins = [spec.origin for name in names if (spec := find_spec(name))]
    installs = [(origin, Path(origin).stat().st_mtime) for origin in origins if origin]
    key = (bundle.manifest.sha256, threads, installs, platform.machine(), cv2.getCPUFeaturesLine())
    return user_cache_path("kanedge") / "backends" / hashlib.sha256(repr(key).encode()).hexdigest()


def _seconds_apart(bundle: Bundle, name: str, threads: int) -> float:
    # It starts in the package's parent, so that the user's working folder shadows no module.
    command = [sys.executable, "-m", __name__, str(bundle.folder.resolve()), name, str(threads)]
    try:
        done = subprocess.run(
            command,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_SECONDS,
            stdin=subprocess.DEVNULL,
            cwd=Path(__file__).parents[2],
        )
        return float(done.stdout) * (1 if name == backends.NAMES[0] else _HEAD_START)
    except (OSError, subprocess.SubprocessError, ValueError):
        return float("inf")


def fastest_first(bundle: Bundle, threads: int, may_time: bool) -> list[str]:
    """A job too short to time them for gets the default, which starts soonest."""
    names = backends.installed()
    if len(names) == 1 or not may_time:
        return names
    memo = _memo(bundle, names, threads)
    with suppress(OSError, ValueError):
        return sorted(names, key=json.loads(memo.read_bytes()).index)
    names.sort(key=lambda name: _seconds_apart(bundle, name, threads))
    with suppress(OSError):  # A read-only home only means timing again next time.
        write_whole(memo, json.dumps(names).encode())
    return names


def _best_seconds(folder: Path, name: str, threads: int) -> float:
    bundle = open_bundle(folder)
    engine, pixels = bundle.start(name, threads), bundle.probe()[0]
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.25:
        start = time.perf_counter()
        engine.logits(pixels)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    print(_best_seconds(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])))
