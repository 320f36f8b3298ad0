"""Running kanedge in a process of its own, and what that cost."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

import psutil

PYTHON = os.environ.get("KANEDGE_PYTHON", sys.executable)
"""Another environment's Python runs that environment's kanedge."""
KANEDGE = [PYTHON, "-m", "kanedge"]
# A child's ru_maxrss starts from its parent's, so the child reports its own peak as it ends.
_REPORT = """import atexit
atexit.register(lambda: open({!r}, "w").write(open("/proc/self/status").read()))
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    out: str = ""


def _peak_mb(status: Path) -> float:
    return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def peak_mb(pid: int) -> float:
    return _peak_mb(Path(f"/proc/{pid}/status"))


def cost_so_far(pid: int, since: float) -> Cost:
    """Of a process that still runs. `since` is a reading of `time.perf_counter`."""
    cpu = sum(psutil.Process(pid).cpu_times()[:4])
    return Cost(time.perf_counter() - since, cpu, peak_mb(pid))


def python(code: str, *arguments: object) -> Cost:
    """It must exit with 0."""
    with NamedTemporaryFile() as status:
        command = [PYTHON, "-c", _REPORT.format(status.name) + code, *map(str, arguments)]
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True)
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        assert done.returncode == 0, f"{arguments}: {done.stdout[-1000:]}{done.stderr[-2000:]}"
        return Cost(
            seconds, sum(after[:2]) - sum(before[:2]), _peak_mb(Path(status.name)), done.stdout
        )


def run(*arguments: object) -> Cost:
    return python("from kanedge.cli import main; main()", *arguments)


@contextmanager
def serving(*arguments: object) -> Iterator[psutil.Popen]:
    """A command that runs until it is stopped. It must then exit with 0."""
    command = [*KANEDGE, *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()
    assert process.returncode == 0, arguments
