import json
from pathlib import Path

import pytest

from kanedge.runtime.backends import cuda, tensorrt_builder
from kanedge.tools import doctor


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
    assert found["TensorRT"].endswith("pip install '.[rtx]'")


def test_a_jetson_is_sent_to_jetpack_and_its_install_script(examine):
    Path("release").write_text("# R36 (release), REVISION: 4.3\n# more\n")
    status, found = examine()
    assert status == 1 and found["Jetson"] == "ok: R36 (release), REVISION: 4.3"
    assert "nvidia-jetpack" in found["NVIDIA driver"]
    assert (Path(doctor.__file__).parents[2] / found["TensorRT"].split()[-1]).is_file()
