import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from kanedge import errors
from kanedge.runtime.backends import cuda, tensorrt_builder
from kanedge.tools import doctor, jetson


@pytest.fixture
def examine(cli, monkeypatch):
    """A machine with no driver and no TensorRT, whose hardware the test lays out."""
    monkeypatch.setattr(doctor, "_PCI_DEVICES", Path("pci"))
    monkeypatch.setattr(cuda, "TEGRA_RELEASE", Path("release"))
    monkeypatch.setattr(cuda, "has_driver", lambda: False)
    monkeypatch.setattr(tensorrt_builder, "installed", lambda: None)

    def run():
        outcome = cli("doctor", "--json")
        checks = json.loads(outcome.out)["checks"]
        return outcome.status, {c["part"]: f"{c['state']}: {c['detail']}" for c in checks}

    return run


def test_a_machine_with_no_gpu_is_healthy(examine):
    status, found = examine()
    assert (
        status == 0 and found["GPU"].startswith("absent") and found["model leaf"].startswith("ok")
    )


def test_a_card_without_its_driver_is_a_fault(examine):
    (card := Path("pci/0000:01:00.0")).mkdir(parents=True)
    (card / "vendor").write_text("0x10de\n")
    (card / "class").write_text("0x030000\n")
    status, found = examine()
    assert status == 1 and found["NVIDIA driver"].endswith("sudo ubuntu-drivers install")
    assert f"Run: {sys.executable} -m pip install " in found["TensorRT"]
    assert "pycuda" in found["TensorRT"] and "tensorrt-rtx" in found["TensorRT"]


def test_a_jetson_is_sent_to_jetpack_and_the_repair_of_its_environment(examine):
    Path("release").write_text("# R36 (release), REVISION: 4.3\n# more\n")
    status, found = examine()
    assert status == 1 and found["Jetson"] == "ok: R36 (release), REVISION: 4.3"
    assert "nvidia-jetpack" in found["NVIDIA driver"]
    for part in ("TensorRT", "CSI cameras"):
        assert found[part].endswith(f"Run: {sys.executable} -m {jetson.__name__}")


def test_advice_fits_the_environment_that_is_running(monkeypatch):
    def advice():
        return shlex.split(errors.how_to_install("studio").removeprefix("Run: "))

    assert advice()[:4] == [sys.executable, "-m", "pip", "install"]
    assert not re.search("kanedge|numpy|opencv", " ".join(advice()[4:]))
    monkeypatch.setattr(np, "__version__", "1.26.4")
    assert advice()[-1] == "numpy<2"
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    monkeypatch.setattr(errors.os, "access", lambda *_: False)
    monkeypatch.setattr(sys, "prefix", "/opt/kanedge")
    assert advice()[:4] == ["sudo", "uv", "pip", "install"] and advice()[-1] == sys.executable
