"""The guard and the patch, on a laid-out /sys and a library of a few bytes."""

import platform
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

import kanedge
from kanedge.runtime.backends import offline_cores

LIBRARY = Path("onnxruntime/capi/onnxruntime_pybind11_state.cpython-310-aarch64-linux-gnu.so")
CONTENT = b"before\0/sys/devices/system/cpu/possible\0after"


@pytest.fixture
def orin(monkeypatch):
    def lay_out(online, version="1.23.2", machine="aarch64", clocked=6):
        for core in range(clocked):
            Path(f"cpu/cpu{core}/cpufreq").mkdir(parents=True)
            Path(f"cpu/cpu{core}/cpufreq/cpuinfo_max_freq").write_text("1728000\n")
        Path("cpu/online").write_text(f"{online}\n")
        LIBRARY.parent.mkdir(parents=True)
        LIBRARY.write_bytes(CONTENT)
        Path("onnxruntime/__init__.py").write_text(f'__version__ = "{version}"\n')
        spec = ModuleSpec("onnxruntime", None, origin="onnxruntime/__init__.py")
        monkeypatch.setattr(offline_cores, "find_spec", lambda name: spec)
        monkeypatch.setattr(offline_cores, "CPUS", Path("cpu"))
        monkeypatch.setattr(platform, "machine", lambda: machine)

    return lay_out


def test_a_low_power_mode_is_named_with_its_cure_and_the_cure_works(orin, cli):
    orin("0-3")
    cure = f"{sys.executable} -m kanedge.runtime.backends.offline_cores"
    with pytest.raises(kanedge.CheckFailed, match="cores are switched off"):
        kanedge.load("leaf", backend="onnxruntime")
    outcome = cli("doctor")
    assert outcome.status == 1 and outcome.out.count(cure) == 1
    assert offline_cores.patch() and not offline_cores.patch()
    assert LIBRARY.read_bytes() == b"before\0/sys/devices/system/cpu/online\0\0\0after"
    assert kanedge.load("leaf", backend="onnxruntime")


def test_a_gap_among_the_cores_is_beyond_the_patch(orin):
    orin("0,3-5")
    offline_cores.patch()
    with pytest.raises(kanedge.CheckFailed, match="Switch them on"):
        offline_cores.require_safe_import()


@pytest.mark.parametrize(
    ("machine", "is_patched"),
    [
        ({"online": "0-5"}, True),  # It may be put in a low power mode later.
        ({"online": "0-3", "clocked": 4}, True),
        ({"online": "0-3", "version": "1.27.0"}, False),
        ({"online": "0,2", "machine": "x86_64"}, False),
    ],
)
def test_what_would_not_crash_is_let_through(orin, machine, is_patched):
    orin(**machine)
    offline_cores.require_safe_import()
    assert offline_cores.patch() == is_patched == (LIBRARY.read_bytes() != CONTENT)
