import json
import logging
from dataclasses import dataclass

import pytest
import torch
from hypothesis import HealthCheck, settings

import kanedge
from kanedge.cli import main
from tests.mosquitto import MOSQUITTO, Mosquitto
from tests.samples import need, write_set

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],  # It times a machine that may be busy.
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _warnings_still_reach_the_user():
    """A step down from the GPU is only logged, so nothing may silence the log for good."""
    yield
    log, root = logging.getLogger("kanedge"), logging.root
    state = log.level, log.disabled, log.propagate, root.level, root.manager.disable
    heard = log.isEnabledFor(logging.WARNING) and log.propagate
    if not heard:  # Mended, so that only the test at fault fails.
        log.disabled, log.propagate = False, True
        log.setLevel(logging.NOTSET)
        root.setLevel(logging.WARNING)
        logging.disable(logging.NOTSET)
    assert heard, f"this test left kanedge's warnings silenced: {state}"


@pytest.fixture(autouse=True)
def _fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / ".state"))
    torch.manual_seed(0)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capfd):
    def run(*arguments):
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def leaf():
    return kanedge.load("leaf", threads=1, backend="onnxruntime")


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("data") / "drawn")


@pytest.fixture(scope="session")
def trained(drawn, tmp_path_factory):
    """A small U-PKAN, trained through the command line."""
    out = tmp_path_factory.mktemp("model") / "small.safetensors"
    with pytest.raises(SystemExit) as stop:
        main(["train", str(drawn), "--out", str(out), "--size", "64", "--epochs", "50"])
    assert not stop.value.code
    return out


@pytest.fixture
def mosquitto(tmp_path):
    need(MOSQUITTO, "Mosquitto")
    with Mosquitto(tmp_path) as broker:
        yield broker
