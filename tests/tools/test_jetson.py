"""What the installer does on a Jetson that is not as tests/jetpack's. Nothing is installed."""

import subprocess
import sys
from pathlib import Path

import pytest

from kanedge.errors import KanedgeError
from kanedge.tools import jetson


@pytest.fixture
def install(monkeypatch):
    """Runs it on an environment that has these modules, and gives the commands that it ran."""
    commands = []
    monkeypatch.setattr(jetson, "_run", lambda *words: commands.append(" ".join(map(str, words))))
    monkeypatch.setattr(jetson, "_apt_install", lambda *names: commands.extend(names))
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    Path("nvcc").write_text("#!/bin/sh\necho release 13.0,\n")
    Path("nvcc").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))

    def run(has_driver=True, **modules):
        for name, text in modules.items():
            Path(f"{name}.py").write_text(text)
        jetson.fit(Path("venv"), [], has_driver)
        return commands

    run.commands = commands
    return run


def test_a_tensorrt_that_cannot_be_imported_is_not_taken_as_present(install):
    with pytest.raises(KanedgeError, match=r"only on the CPU.*libnvinfer"):
        install(tensorrt="raise ImportError('libnvinfer.so.10')")
    assert "nvidia-jetpack" in install.commands and "cuda-bindings==13.*" in str(install.commands)


def test_an_image_is_built_without_the_driver_that_tensorrt_needs(install):
    commands = install(has_driver=False, tensorrt="raise ImportError('libnvdla_compiler.so')")
    assert "nvidia-" not in str(commands) and "--force-reinstall" not in str(commands)


@pytest.mark.parametrize("cv2", ["", "raise ImportError('numpy.core.multiarray')"])
def test_the_systems_opencv_is_kept_only_if_the_environment_can_import_it(install, capsys, cv2):
    install(tensorrt="", cv2=cv2)
    assert bool(list(Path("venv").rglob("opencv*+system.dist-info"))) == (not cv2)
    assert "CSI cameras will not open" in capsys.readouterr().err
    assert "include-system-site-packages = true" in Path("venv/pyvenv.cfg").read_text()


def test_the_systems_own_python_is_not_changed(install, monkeypatch):
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    with pytest.raises(KanedgeError, match="not in a virtual environment"):
        jetson.fit(None, [])
    assert not install.commands
