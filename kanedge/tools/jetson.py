"""Fits a virtual environment to JetPack: its TensorRT, its OpenCV and their NumPy 1.

`python -m kanedge.tools.jetson` repairs the environment that it runs in. The install script runs
it under the system's Python to make one, so it may import only the standard library.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from kanedge.errors import KanedgeError

_BUILD_TOOLS = ("g++", "python3-dev", "python3-venv")
_PYPI_OPENCVS = [f"opencv{a}-python{b}" for a in ("", "-contrib") for b in ("", "-headless")]
_NUMPY = "numpy>=1.26,<2"
_GSTREAMER = """import cv2
if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
    raise SystemExit(f"{cv2.__file__} has no GStreamer")
"""


def _run(*command: str | Path) -> None:
    if subprocess.run(command).returncode:
        raise KanedgeError(f"this failed, as it says above: {shlex.join(map(str, command))}")


def _apt_install(*packages: str) -> None:
    status = ["dpkg-query", "--show", "--showformat=${db:Status-Status}\n", *packages]
    found = subprocess.run(status, capture_output=True, text=True).stdout.split()
    if found != ["installed"] * len(packages):
        apt = ["apt-get"] if os.geteuid() == 0 else ["sudo", "apt-get"]
        _run(*apt, "update")
        _run(*apt, "install", "--yes", *packages)


class Environment:
    """Every question is put to its own Python, which is the one that kanedge will run under."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.python = folder, folder / "bin/python"

    def _ask(self, code: str) -> subprocess.CompletedProcess[str]:
        command = [str(self.python), "-c", code]
        return subprocess.run(command, capture_output=True, text=True, cwd=self.folder)

    def fault(self, code: str) -> str | None:
        """The last line of the error, if `code` fails."""
        done = self._ask(code)
        lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
        return lines[-1] if done.returncode else None

    def has(self, module: str) -> bool:
        return not self.fault(f"import importlib.util as u; assert u.find_spec({module!r})")

    def pip(self, *arguments: str) -> None:
        _run(self.python, "-m", "pip", *arguments)

    def declare_installed(self, package: str) -> None:
        """Tell pip that the system provides `package`, in a version that meets any minimum."""
        site = self._ask("import sysconfig; print(sysconfig.get_path('purelib'))").stdout.strip()
        record = Path(site, f"{package.replace('-', '_')}-99+system.dist-info")
        record.mkdir(exist_ok=True)
        metadata = f"Metadata-Version: 2.1\nName: {package}\nVersion: 99+system\n"
        (record / "METADATA").write_text(metadata)
        (record / "RECORD").write_text(f"{record.name}/METADATA,,\n{record.name}/RECORD,,\n")


def _prepare(environment: Environment) -> None:
    """Make it see the system's packages, with a pip that works and that keeps to NumPy 1."""
    settings = environment.folder / "pyvenv.cfg"
    shared = "include-system-site-packages = true"
    settings.write_text(re.sub(r"include-system-site-packages.*", shared, settings.read_text()))
    if not environment.has("pip"):
        _run(environment.python, "-m", "ensurepip")
    # Ubuntu 22.04's pip lets the system's old packages into the builds of other packages.
    environment.pip("install", "--upgrade", "pip")
    (constraints := environment.folder / "constraints.txt").write_text(f"{_NUMPY}\n")
    environment.pip(
        "config", "--site", "--quiet", "set", "install.constraint", constraints.as_uri()
    )
    environment.pip("install", "--no-warn-conflicts", _NUMPY)  # PyPI's OpenCV is about to go.


def _use_tensorrt(environment: Environment, has_driver: bool) -> str | None:
    """Gives the reason if it cannot be imported even so."""
    if not environment.has("tensorrt") or not shutil.which("nvcc"):
        _apt_install("nvidia-jetpack")
    if not has_driver:
        return None if environment.has("tensorrt") else "it is not installed"
    if fault := environment.fault("import tensorrt"):
        _apt_install("nvidia-l4t-dla-compiler" if "nvdla" in fault else "nvidia-jetpack")
    return fault and environment.fault("import tensorrt")


def _use_system_opencv(environment: Environment) -> None:
    """PyPI's OpenCV has no GStreamer, and would hide the system's."""
    environment.pip("uninstall", "--yes", "--quiet", "--quiet", *_PYPI_OPENCVS)
    if environment.fault(_GSTREAMER):
        _apt_install("python3-opencv")
    if not environment.fault("import cv2"):
        environment.declare_installed("opencv-python-headless")


def _install(environment: Environment, requirements: list[str], has_driver: bool) -> None:
    if not shutil.which("nvcc"):
        raise KanedgeError("there is no nvcc, on PATH or in /usr/local/cuda/bin")
    release = subprocess.run(["nvcc", "--version"], capture_output=True, text=True).stdout
    cuda = re.findall(r"release (\d+)", release)[0]
    packages = [_NUMPY, "opencv-python-headless", "pycuda", f"cuda-bindings=={cuda}.*"]
    if environment.has("scipy"):  # Ubuntu's is too old for this NumPy, and nibabel imports it.
        packages.append("scipy>=1.11")
    environment.pip("install", *requirements, *packages)
    if has_driver and environment.fault("import pycuda.driver"):  # It was built for another CUDA.
        environment.pip("install", "--force-reinstall", "--no-deps", "--no-cache-dir", "pycuda")
    _run(environment.python, "-B", "-m", "kanedge.runtime.backends.offline_cores")


def fit(new: Path | None, requirements: list[str], has_driver: bool = True) -> None:
    """Make or update an environment in the folder `new`, or else repair the running one."""
    if not new and sys.prefix == sys.base_prefix:
        raise KanedgeError(
            f"{sys.executable} is not in a virtual environment. "
            "Make one with export/jetson/install.sh, in a clone of kanedge."
        )
    os.environ["PATH"] += ":/usr/local/cuda/bin"  # pycuda is compiled here, and finds CUDA by nvcc.
    _apt_install(*_BUILD_TOOLS)
    if new:
        _run(sys.executable, "-m", "venv", new)
    environment = Environment((new or Path(sys.prefix)).absolute())
    _prepare(environment)
    no_tensorrt = _use_tensorrt(environment, has_driver)
    _use_system_opencv(environment)
    _install(environment, requirements, has_driver)
    if fault := environment.fault(_GSTREAMER):
        print(f"warning: CSI cameras will not open ({fault})", file=sys.stderr)
    if no_tensorrt:
        raise KanedgeError(
            f"models will run only on the CPU: TensorRT cannot be imported ({no_tensorrt}). "
            "It comes with JetPack 6.1 or newer, for environments made from /usr/bin/python3."
        )
    activate = shlex.quote(str(environment.folder / "bin/activate"))
    print(f"Installed. Next, run: source {activate} && kanedge doctor && kanedge build")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kanedge.tools.jetson", description=__doc__)
    parser.add_argument("--create", type=Path, metavar="FOLDER", help="make an environment here")
    parser.add_argument("--install", action="append", default=[], help="also give this to pip")
    parser.add_argument("--no-driver", action="store_true", help="for building a container image")
    options = parser.parse_args()
    try:
        fit(options.create, options.install, not options.no_driver)
    except (KanedgeError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
