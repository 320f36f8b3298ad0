"""A Jetson's first hour, in what `.ci/jetpack-env` installed. It shows nothing about a real GPU."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kanedge import errors
from tests.samples import leaf_photo, need, save

CHECKOUT = Path(__file__).parents[2]
DEVICE_PACKAGES = "cart", "data", "fleet", "io", "metrics", "reports", "runtime", "web"


@pytest.fixture(scope="module")
def root():
    return Path(need(os.environ.get("KANEDGE_JETPACK"), "KANEDGE_JETPACK, from .ci/jetpack-env"))


@pytest.fixture
def jetson(root, tmp_path):
    """Runs a program of the installed environment, which is not activated, outside the clone."""

    def run(program, *arguments, status=0, **settings):
        command = [root / "run", "env", *(f"{name}={value}" for name, value in settings.items())]
        command += [f"XDG_CACHE_HOME={tmp_path}", root / "venv/bin" / program, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run


def checks(jetson):
    found = json.loads(jetson("kanedge", "doctor", "--json"))["checks"]
    return {check["part"]: f"{check['state']}: {check['detail']}" for check in found}


def test_doctor_finds_jetpacks_parts_and_its_advice_for_an_extra_keeps_them(root, jetson):
    for left_by_an_earlier_run in root.glob("venv/lib/*/site-packages/rosbags*"):
        shutil.rmtree(left_by_an_earlier_run)
    before = checks(jetson)
    assert re.search(r"Python 3\.10\.\d+, NumPy 1\.26\.\d, OpenCV 4\.5\.4$", before["kanedge"])
    assert before["power mode"] == "ok: 15W" and before["TensorRT"] == "ok: tensorrt 10.3.0"
    for part in ("Jetson", "GPU", "CUDA graphs", "model leaf", "extra cart"):
        assert before[part].startswith("ok")
    assert before["extra bags"].startswith("absent")
    advice = before["extra bags"].partition("Run: ")[2]
    subprocess.run([root / "run", "sh", "-c", f"{advice} --quiet --no-compile"], check=True)
    after = checks(jetson)
    assert after["extra bags"].startswith("ok") and after["kanedge"] == before["kanedge"]


def test_the_script_asks_apt_for_what_tensorrt_lacks_and_not_for_all_of_jetpack(root):
    installed = (root / "nvidia/installed-by-apt").read_text().split()
    assert "nvidia-l4t-dla-compiler" in installed and "nvidia-jetpack" not in installed


def test_a_plain_pip_install_leaves_numpy_and_opencv_alone(jetson):
    options = "--dry-run", "--quiet", "--report", "-", "--upgrade", "numpy"
    planned = json.loads(jetson("pip", "install", *options, "opencv-python-headless>=4.10"))
    assert not planned["install"]


def test_ubuntus_own_pip_builds_it_beside_the_systems_packaging(root):
    """As in the ROS guide, where no script upgrades pip first."""
    script = f"""set -e; "$SYSTEM_PYTHON" -m venv --system-site-packages ros
        ros/bin/pip --version; ros/bin/pip wheel --quiet --no-deps '{CHECKOUT}'"""
    said = subprocess.check_output([root / "run", "sh", "-c", script], text=True)
    assert said.startswith("pip 22.0.2 ") and list(Path().glob("kanedge-*.whl"))


def test_the_gpu_and_the_cpu_give_this_machines_result(jetson, leaf):
    rgb = leaf_photo((640, 480))[0]
    expected, photo = leaf.predict(rgb), save(Path("a.png"), rgb)
    for name, backend in (("gpu", "tensorrt"), ("cpu", "onnxruntime")):
        options = "--json", "--out", name, "--backend", backend
        line = json.loads(jetson("kanedge", "run", "leaf", photo, *options))
        assert line["severity_pct"] == pytest.approx(expected.severity_pct, abs=0.3)
        assert np.mean(np.asarray(Image.open(line["mask"])) == expected.mask) > 0.995


def test_engines_are_built_and_timed_with_no_torch(jetson):
    engines = json.loads(jetson("kanedge", "build", "--json"))["engines"]
    assert [e["used"] for e in sorted(engines, key=lambda e: e["median_ms"])] == [True, False]
    jetson("kanedge", "bench", "leaf", "--rounds", 1)
    report = json.loads(next(Path().glob("bench-*.json")).read_text())
    assert [row["backend"] for row in report["backends"] if row["predict"]] == [
        "tensorrt-int8",
        "tensorrt-fp16",
        "onnxruntime",
    ]
    assert report["device"]["power_mode"] == "15W"
    assert report["device"]["versions"]["jetson-linux"] == "36.4.3"


def test_outlines_are_scored(jetson, drawn):
    assert "Severity error" in jetson("kanedge", "eval", "leaf", drawn, "--backend", "onnxruntime")


def test_the_source_is_python_3_10_and_names_nothing_that_this_opencv_lacks(jetson):
    script = r"""
import cv2, pathlib, re, sys
for path in (path for folder in sys.argv[1:] for path in pathlib.Path(folder).rglob("*.py")):
    compile(text := path.read_text(), str(path), "exec")
    for name in set(re.findall(r"\bcv2(?:\.\w+)+", text)):
        try:
            eval(name)
        except AttributeError:
            print(path, name)
"""
    assert not jetson("python", "-c", script, CHECKOUT / "kanedge", CHECKOUT / "ros_ws/src")


def test_the_node_and_all_that_a_device_runs_import(root, jetson):
    """rclpy's compiled part is for Python 3.10. The rest of ROS is the other tests' own."""
    ros = Path(need(os.environ.get("KANEDGE_ROS"), "KANEDGE_ROS, from .ci/ros-env"))
    folders = [CHECKOUT / "ros_ws/src/kanedge"]
    for prefix in (root / "rclpy", ros / "install", ros / "venv"):
        folders.append(next(prefix.glob("lib/python3*/site-packages")))
    libraries = [ros / "venv/lib", *folders[-1].glob("ros_*.libs")]
    script = f"""
import importlib, pkgutil, sys
sys.path += {list(map(str, folders))}
import kanedge_ros.launching, kanedge_ros.main, numpy
print(numpy.__version__)
del sys.path[-{len(folders)}:]
for name in {DEVICE_PACKAGES}:
    package = importlib.import_module(f"kanedge.{{name}}")
    for module in pkgutil.walk_packages(package.__path__, f"kanedge.{{name}}."):
        try:
            importlib.import_module(module.name)
        except ModuleNotFoundError as error:
            print(error.name.partition(".")[0])
"""
    paths = ":".join(map(str, libraries))
    numpy, *missing = jetson("python", "-c", script, LD_LIBRARY_PATH=paths).split()
    not_installed = {module for modules in errors._EXTRAS.values() for module in modules}
    assert numpy.startswith("1.26") and set(missing) <= not_installed | {"openvino"}
