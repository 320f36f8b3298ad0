"""onnxruntime before 1.27 aborts on import on an Arm processor that has cores switched off.

That is a Jetson Orin in a low power mode, and Python 3.10 has no onnxruntime after 1.23. It sizes a
table by the cores that are online, and fills it from the cores that are possible. No setting
changes that, so `python -m` of this module edits the library to read the list of online cores.
"""

import platform
import re
from importlib.util import find_spec
from pathlib import Path

from kanedge.errors import CheckFailed, python_command
from kanedge.files import write_whole

CPUS = Path("/sys/devices/system/cpu")
_FIXED_IN = (1, 27)
_POSSIBLE = b"/sys/devices/system/cpu/possible\0"
_ONLINE = b"/sys/devices/system/cpu/online".ljust(len(_POSSIBLE), b"\0")


def _faulty_library() -> Path | None:
    if platform.machine() != "aarch64" or not (spec := find_spec("onnxruntime")) or not spec.origin:
        return None
    # The package is read, since NVIDIA's builds install it under other names.
    release = re.findall(r'__version__ = "(\d+)\.(\d+)', Path(spec.origin).read_text("utf-8"))[0]
    if tuple(map(int, release)) >= _FIXED_IN:
        return None
    package = Path(spec.origin).parent
    return next(package.glob("capi/onnxruntime_pybind11_state*.so"))


def _cores(listed: str) -> set[int]:
    """From a list such as 0-3,6."""
    spans = [span.split("-") for span in listed.split(",")]
    return {core for span in spans for core in range(int(span[0]), int(span[-1]) + 1)}


def require_safe_import() -> None:
    """Raises `CheckFailed`, with the cure, where importing onnxruntime would end the process."""
    if not (library := _faulty_library()) or not (CPUS / "online").exists():
        return
    online = _cores((CPUS / "online").read_text())
    clocked = {int(path.parts[-3][3:]) for path in CPUS.glob("cpu[0-9]*/cpufreq/cpuinfo_max_freq")}
    cause = "onnxruntime before 1.27 would crash, because some of the CPU's cores are switched off"
    if max(online) >= len(online):
        raise CheckFailed(
            f"{cause}. Switch them on, or switch off only the last ones. "
            f"Run: echo 1 | sudo tee {CPUS}/cpu*/online"
        )
    if clocked - online and _POSSIBLE in library.read_bytes():
        raise CheckFailed(
            f"{cause}, as in a Jetson's low power modes. "
            f"To fix it in this environment, run: {python_command('-m', __name__)}"
        )


def patch() -> bool:
    """Whether there was anything to do. The file is replaced, as a process may have it mapped."""
    if not (library := _faulty_library()) or _POSSIBLE not in (content := library.read_bytes()):
        return False
    write_whole(library, content.replace(_POSSIBLE, _ONLINE))
    return True


if __name__ == "__main__" and patch():
    print("Patched onnxruntime, so that it runs with some cores switched off.")
