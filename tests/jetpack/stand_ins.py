"""Writes NVIDIA's part of JetPack 6, and apt, into the folder of `.ci/jetpack-env`.

Like some real installs, it lacks a library of TensorRT's until apt is asked for it.
"""

import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

ROOT, SITE = Path(sys.argv[1]), Path(sysconfig.get_path("purelib"))
NVIDIA = ROOT / "nvidia"
APT_LOG = NVIDIA / "installed-by-apt"

PROGRAMS = {
    "nvcc": "echo 'Cuda compilation tools, release 12.6, V12.6.68'",
    "nvpmodel": "printf 'NV Power Mode: 15W\\n0\\n'",
    "sudo": 'exec "$@"',
    "apt-get": f"""[ "$1" = update ] || printf '%s\\n' "${{@:3}}" >>'{APT_LOG}'""",
    "dpkg-query": f"""for n in "${{@:3}}"; do grep -qxF "$n" '{APT_LOG}' && echo installed; done""",
}
RUN = f"""#!/usr/bin/env bash
export PATH='{NVIDIA}':"$PATH" LD_LIBRARY_PATH='{NVIDIA}' PIP_FIND_LINKS='{NVIDIA}'
export SYSTEM_PYTHON='{ROOT}/usr/bin/python3' PYTHONNOUSERSITE=1
unset PYTHONPATH
exec "$@"
"""
TENSORRT = f"""
if "nvidia-l4t-dla-compiler" not in open({str(APT_LOG)!r}).read():
    raise ImportError("libnvdla_compiler.so: cannot open shared object file")
from stand_in_gpu import TENSORRT
globals().update(TENSORRT, __version__="10.3.0")
"""
# The file that marks a Jetson, without writing to this machine's /etc.
TEGRA_RELEASE = f"""
from pathlib import Path

def redirect(name):
    method = getattr(Path, name)
    moved = {{"/etc/nv_tegra_release": Path({str(NVIDIA / "nv_tegra_release")!r})}}
    setattr(Path, name, lambda self, *a, **k: method(moved.get(str(self), self), *a, **k))

redirect("stat"), redirect("open")
"""


def write_wheel(name, version, module, table):
    """Its version is above any real one's, so pip takes it."""
    info = f"{name}-{version}.dist-info"
    files = {
        module: f"from stand_in_gpu import {table}\nglobals().update({table})\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(NVIDIA / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)


NVIDIA.mkdir(exist_ok=True)
write_program(ROOT / "run", RUN)
for program, script in PROGRAMS.items():
    write_program(NVIDIA / program, f"#!/usr/bin/env bash\n{script}\n")
APT_LOG.write_text("")
(NVIDIA / "nv_tegra_release").write_text("# R36 (release), REVISION: 4.3, EABI: aarch64\n")
subprocess.run(["gcc", "-shared", "-xc", "/dev/null", "-o", NVIDIA / "libcuda.so.1"], check=True)
write_wheel("pycuda", "9999", "pycuda/driver.py", "PYCUDA")
write_wheel("cuda_bindings", "12.9999", "cuda/bindings/driver.py", "BINDINGS")
shutil.copy(Path(__file__).parents[1] / "runtime/stand_in_gpu.py", SITE)
(SITE / "tensorrt.py").write_text(TENSORRT)
(SITE.parent / "sitecustomize.py").write_text(TEGRA_RELEASE)
