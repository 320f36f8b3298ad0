import gc
import json
import os
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest

from kanedge import shipped
from kanedge.runtime.backends import cuda
from kanedge.tools import device_state
from tests.runtime import stand_in_gpu

STORED = Path(__file__).parents[1] / "stored"
ORIN = {
    "firmware/devicetree/base/model": "NVIDIA Jetson Orin Nano Developer Kit\0",
    "class/devfreq/17000000.gpu/cur_freq": "408000000\n",
    "class/devfreq/17000000.gpu/min_freq": "306000000\n",
    "class/devfreq/17000000.gpu/max_freq": "624750000\n",
    "class/devfreq/17000000.gpu/governor": "nvhost_podgov\n",
    "devices/system/cpu/cpufreq/policy0/scaling_cur_freq": "960000\n",
    "devices/system/cpu/cpufreq/policy4/scaling_cur_freq": "<unknown>\n",
    "class/thermal/thermal_zone0/type": "cpu-thermal\n",
    "class/thermal/thermal_zone0/temp": "48250\n",
    "class/thermal/thermal_zone2/type": "cv0-thermal\n",
    "class/thermal/thermal_zone2/temp/unreadable": "",
}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def lay_out(files, **programs):
        for name, text in files.items():
            Path("sys", name).parent.mkdir(parents=True, exist_ok=True)
            Path("sys", name).write_text(text)
        for name, script in programs.items():
            (program := Path(name.replace("_", "-"))).write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)
        monkeypatch.setattr(device_state, "SYS", Path("sys"))
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return lay_out


@pytest.fixture
def orin(machine, monkeypatch, tmp_path):
    nvpmodel = "printf 'NV Power Mode: 7W\\n1\\nNVPM ERROR: Error opening\\n'; exit 255"
    machine(ORIN, nvpmodel=nvpmodel, nvidia_smi="echo '[N/A], [N/A], [N/A], [N/A], [N/A]'")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield stand_in_gpu.install(monkeypatch)
    gc.collect()
    cuda.gpu.cache_clear()


def test_one_file_has_each_engine_and_the_cpu_with_the_devices_state(orin, cli):
    orin.seconds = {"int8": 2.0, "fp16": 1.0}
    outcome = cli("bench", "leaf", "--device", "--rounds", 2)
    (path,) = Path().glob("bench-*.json")
    assert outcome.status == 0 and "Orin Nano Developer Kit, Orin, 7W" in outcome.out
    report = json.loads(path.read_text())
    int8, fp16, cpu = report["backends"][:3]
    assert [row["network"]["median_ms"] for row in (int8, fp16, cpu)] == [2250, 1250, 250]
    assert cpu["backend"] == "onnxruntime" and fp16["predict"]["runs"] == 2
    gpu = {"mhz": 408, "min_mhz": 306, "max_mhz": 624.75, "governor": "nvhost_podgov"}
    assert int8["readings"]["clocks"]["17000000.gpu"] == gpu
    assert int8["readings"]["clocks"].keys() == {"17000000.gpu", "cpu0"}
    assert int8["readings"]["celsius"] == {"cpu-thermal": 48.25}
    versions = report["device"]["versions"]
    assert (versions["tensorrt"], versions["cuda-driver"]) == ("10.3.0", "12.6")


def test_an_engine_that_fails_is_reported_untimed_and_no_folder_is_named(orin, cli):
    orin.spoil = lambda kind, name, value: 0 * value if kind == "int8" else value
    bundle = shutil.copytree(shipped.locate("leaf"), Path("Jane Doe/leaf").resolve())
    outcome = cli("bench", bundle, "--out", "orin.json", "--rounds", 1, "--json")
    report = json.loads(text := Path("orin.json").read_text())
    assert outcome.status == 1 and json.loads(outcome.out) == report
    failed = report["backends"][-1]
    assert failed["backend"] == "tensorrt-int8" and failed["predict"] is None
    assert failed["error"].startswith("BUNDLE fails its self-check") and "Doe" not in text


def test_a_card_is_read_through_nvidia_smi(machine):
    answer = 'case "$1" in *power*) echo 220.00;; *) echo "1905, 2100, 7001, 7001, 61";; esac'
    machine({}, nvidia_smi=answer, nvpmodel="exit 1")
    found = asdict(device_state.readings())
    assert found["clocks"]["gpu"]["mhz"] == 1905 and found["celsius"] == {"gpu": 61}
    assert device_state.power_mode() == "220W"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["leaf", "--device", "--plot", "a.png"], "--plot is for timing the baselines"),
        (["leaf", "--out", "model.onnx"], "ends in .json"),
        ([STORED / "0.1.0/upkan/model.safetensors", "--device"], "is not a bundle"),
    ],
)
def test_wrong_usage_is_named(cli, arguments, cause):
    outcome = cli("bench", *arguments)
    assert outcome.status == 2 and cause in outcome.err and not list(Path().glob("*.json"))
