"""What the README and the docs show is run, and strace sees that it calls no one unasked.

The examples share one folder and run in order, as a reader would type them.
"""

import json
import re
import shutil
import socket
from contextlib import closing

import pytest
import typer
from PIL import Image

from kanedge.cli import app
from tests.manual import examples
from tests.manual.inputs import restore_models, write_inputs
from tests.manual.watching import STRACE, Watcher
from tests.mjpeg import NetworkCamera
from tests.mosquitto import MOSQUITTO, Mosquitto
from tests.samples import leaf_photo, need

COMMANDS = examples.commands()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("reader")


@pytest.fixture(scope="module")
def watcher(folder, tmp_path_factory):
    need(STRACE and shutil.which("openssl"), "strace and openssl")
    write_inputs(folder, home := tmp_path_factory.mktemp("home"))
    with closing(Watcher(folder, home)) as watcher:
        yield watcher


@pytest.fixture(scope="module")
def peers(tmp_path_factory):
    need(MOSQUITTO, "Mosquitto")
    with (
        Mosquitto(tmp_path_factory.mktemp("broker")) as broker,
        NetworkCamera(leaf_photo()[0]) as camera,
        socket.create_server(("127.0.0.1", 0)) as other,
    ):
        ports = broker.port, camera.url.split(":")[2].strip("/"), other.getsockname()[1]
        yield examples.Peers(*(f"127.0.0.1:{port}" for port in ports))


def succeeded(done, asked=frozenset()):
    assert done.status == 0, done.out + done.err
    assert done.called <= asked, "it called an address that the user did not give"
    assert all(address.startswith("127.0.0.1:") for address in done.bound)
    return done


def test_the_watcher_sees_a_call_from_native_code_as_the_program_ends(watcher, peers):
    code = f"import atexit, cv2; atexit.register(cv2.VideoCapture, 'http://{peers.camera}/')"
    done = watcher.python(code)
    assert done.called == {peers.camera}
    with pytest.raises(AssertionError, match="did not give"):
        succeeded(done)


def test_the_watcher_sees_a_datagram_such_as_a_names_look_up(watcher):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        address = server.getsockname()
        code = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'?', {address})"
        assert watcher.python(code).called == {f"127.0.0.1:{address[1]}"}


def test_every_command_has_an_example_and_few_examples_are_excused():
    assert {example.words[0] for example in COMMANDS} >= set(typer.main.get_command(app).commands)
    assert sum(bool(example.excuse) for example in COMMANDS) < len(COMMANDS) / 3


@pytest.mark.parametrize("example", [e for e in COMMANDS if e.excuse], ids=str)
def test_a_command_that_is_not_run_has_options_that_exist(example):
    name, *arguments = example.words
    assert typer.main.get_command(app).commands[name].make_context(name, arguments).params


@pytest.mark.parametrize("example", [e for e in COMMANDS if not e.excuse], ids=str)
def test_a_command_runs_and_calls_only_whom_it_was_told_to(example, watcher, peers, folder):
    words = examples.shortened(example.words, peers)
    asked = {peer for peer in vars(peers).values() if any(peer in word for word in words)}
    at_once = asked - {peers.other}  # A PACS is called only when there is something to file.
    service = words[0] in examples.SERVICES
    done = watcher.kanedge(*words, stop_after=at_once if service else None)
    restore_models(folder)
    assert succeeded(done, asked).called >= at_once and (done.out or done.err)
    if "--out" in words:
        assert (folder / words[words.index("--out") + 1]).exists()
    if "--json" in words:
        assert [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.parametrize("example", examples.programs(), ids=str)
def test_a_program_runs_and_calls_no_one(example, watcher):
    succeeded(watcher.python(f"import numpy; rgb = numpy.load('rgb.npy')\n{example.text}"))


def test_demo_measures_its_leaves_and_draws_them(watcher, folder):
    outcome = succeeded(watcher.kanedge("demo"))
    rows = re.findall(r"(healthy|mild|moderate|severe) +([\d.]+) +([\d.]+)", outcome.out)
    assert [grade for grade, *_ in rows] == ["healthy", "mild", "moderate", "severe"]
    assert all(float(got) == pytest.approx(float(true), rel=0.15) for _, true, got in rows)
    assert (
        "no leaf" in outcome.out
        and Image.open(folder / "kanedge-demo/kanedge-demo.png").width > 1000
    )
    areas = json.loads((folder / "kanedge-demo/survey/areas.geojson").read_text())["features"]
    worst = max((area["properties"] for area in areas), key=lambda found: found["severity_pct"])
    assert "576 results" in outcome.out and worst["severity_pct"] > 15 and worst["change"] >= 0


def test_bench_runs_every_route_on_the_same_weights(watcher, folder, trained, drawn):
    options = "--data", drawn, "--rounds", 1, "--json", "--plot", "b.png"
    outcome = succeeded(watcher.kanedge("bench", trained, *options))
    routes = {route["name"]: route for route in json.loads(outcome.out)["routes"]}
    assert len(routes) == 9 and sum(route["ours"] for route in routes.values()) == 4
    assert routes["onnxruntime FP32"]["agreement_pct"] > 99.99
    assert all(route["accuracy"]["classes"]["leaf"]["iou"] > 65 for route in routes.values())
    assert set(routes["kanedge INT8 on openvino"]["stages_ms"]) == {"resize", "network", "measure"}
    assert Image.open(folder / "b.png").width > 500
