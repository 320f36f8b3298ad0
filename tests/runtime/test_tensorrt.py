"""The TensorRT back end's own logic, on a stand-in device. No test here touches a GPU."""

import gc
import json
import multiprocessing
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kanedge
from kanedge import shipped
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.fleet.inspector import WARN, Inspector, Settings
from kanedge.models.checkpoint import load_checkpoint
from kanedge.runtime.backends import cuda, engine_cache, tensorrt_builder
from kanedge.runtime.backends.tensorrt import Session
from kanedge.runtime.bundle import open_bundle
from kanedge.tools.bench.baselines import baseline_half
from kanedge.tools.bench.routes import baseline_input, baseline_tensorrt
from tests.runtime import stand_in_gpu
from tests.samples import leaf_photo, need, save


@pytest.fixture
def device(monkeypatch, tmp_path, request):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield stand_in_gpu.install(monkeypatch, getattr(request, "param", "tensorrt"))
    gc.collect()
    cuda.gpu.cache_clear()


def load(**options):
    return kanedge.load("leaf", brief=True, **options)


def test_the_stand_in_offers_only_what_the_real_libraries_do():
    need(tensorrt_builder.installed() == tensorrt_builder.RTX, "TensorRT for RTX")
    real = tensorrt_builder.library()
    assert not [name for name in stand_in_gpu.TENSORRT if not hasattr(real, name)]
    for kind in stand_in_gpu.TENSORRT_CLASSES:
        assert {n for n in vars(kind) if n[0] != "_"} <= set(dir(getattr(real, kind.__name__)))
    assert set(stand_in_gpu.BINDINGS) <= set(dir(need(cuda.graph_bindings(), "cuda-bindings")))


@pytest.mark.parametrize("device", ["tensorrt", "tensorrt_rtx"], indirect=True)
def test_a_shipped_model_builds_once_and_then_replays(device, leaf, capfd):
    assert load().backend.name == "tensorrt-int8" and "Building" in capfd.readouterr().err
    model, rgb = load(), leaf_photo()[0]
    assert device.builds == 1 and not capfd.readouterr().err and device.replays == 2
    assert np.mean(model.predict(rgb).mask == leaf.predict(rgb).mask) > 0.998
    load(backend="tensorrt-fp16")
    assert device.timings_given[-1] == b"timed"


@pytest.mark.parametrize("name", shipped.NAMES)
def test_every_shipped_model_goes_to_the_gpu_by_name(device, name):
    assert kanedge.load(name, brief=True).backend.name == "tensorrt-int8"


@pytest.mark.parametrize("lack", ["bindings", "capture"])
def test_without_graph_replay_kernels_are_launched_directly(device, monkeypatch, lack):
    device.capturable = False
    if lack == "bindings":
        monkeypatch.setattr(cuda, "graph_bindings", lambda: None)
    assert load().backend.name == "tensorrt-int8" and not device.replays


def test_threads_get_their_own_frames_results(device):
    model = load()
    frames = [leaf_photo(seed=seed)[0] for seed in range(4)]
    alone = [model.predict(rgb).logits.copy() for rgb in frames]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(model.predict, frames * 3))
    assert all(np.array_equal(r.logits, a) for r, a in zip(together, alone * 3, strict=True))


def test_a_frame_of_the_wrong_size_is_not_answered_with_the_last_ones_result(device):
    with pytest.raises(ValueError, match="cannot take"):
        load().backend.logits(np.zeros((8, 8, 3), np.uint8))


def test_a_dropped_model_gives_its_memory_back(device):
    model = load()
    assert device.memory
    del model
    assert not device.memory


def test_another_model_version_or_gpu_gets_its_own_engine(device):
    bundle = open_bundle(shipped.locate("leaf"))
    graph = bundle.read(bundle.manifest.graphs["tensorrt-int8"])
    Session(graph, "first")
    Session(graph.replace(b"kanedge", b"retrain"), "retrained")
    for holder, name, value in [
        (device.library, "__version__", "11.1"),
        (device, "gpu", "RTX"),
        (device, "multiprocessors", 16),
    ]:
        setattr(holder, name, value)
        cuda.gpu.cache_clear()
        Session(graph, "changed")
    assert device.builds == 5


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-1] + b"?", lambda b: b""]
)
def test_a_damaged_cache_is_named_and_built_again(device, cli, caplog, damage):
    load()
    for path in engine_cache.files():
        path.write_bytes(damage(path.read_bytes()))
    outcome = cli("doctor")
    assert outcome.status == 1 and "2 of its files are damaged. Run: rm -r" in outcome.out
    assert load().backend.name == "tensorrt-int8" and "kanedge build --fresh" in caplog.text
    assert device.timings_given == [b"", b""] and "files are damaged" not in cli("doctor").out


def test_a_cache_that_cannot_be_written_still_runs(device, caplog):
    Path("cache").write_text("a file where the folder should be")
    assert load().backend.name == "tensorrt-int8" and "XDG_CACHE_HOME" in caplog.text


def _process():
    process = multiprocessing.get_context("fork").Process(
        target=load, kwargs={"backend": "tensorrt-int8"}
    )
    process.start()
    return process


def test_two_processes_build_once_and_a_killed_one_blocks_nobody(device):
    device.during_build = lambda: os.kill(os.getpid(), signal.SIGKILL)
    (killed := _process()).join()
    (partial := engine_cache.folder() / ".kanedge-0.partial").write_bytes(b"half a plan")

    def slowly():
        Path(f"built-{os.getpid()}").touch()
        time.sleep(0.5)

    device.during_build = slowly
    both = [_process(), _process()]
    assert [p.join() or p.exitcode for p in (killed, *both)] == [-signal.SIGKILL, 0, 0]
    assert len(list(Path().glob("built-*"))) == 1 and not partial.exists()


FAULTS = {
    "saturated": lambda name, value: value.clip(-2, 2) if name == "logits" else value,
    "overflowed": lambda name, value: value * np.nan if name == "logits" else value,
    "wrong mask": lambda name, value: np.roll(value, 1, -1) if name == "mask" else value,
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("bad", "used"), [(["int8"], "tensorrt-fp16"), (["int8", "fp16"], "onnxruntime")]
)
def test_an_engine_that_fails_the_self_check_is_stepped_past(device, caplog, fault, bad, used):
    device.spoil = lambda kind, name, value: FAULTS[fault](name, value) if kind in bad else value
    assert load().backend.name == used
    assert (
        caplog.text.count(f"Stepped down to {used}") == caplog.text.count("self-check") == len(bad)
    )


def test_build_and_the_robots_status_tell_of_a_failed_engine(device, cli):
    assert cli("build").status == 0 and cli("build", "--fresh").status == 0 and device.builds == 4
    assert device.timings_given == [b"", b"timed", b"", b""]
    device.spoil = lambda kind, name, value: 0 * value if kind == "int8" else value
    outcome = cli("build", "leaf", "--json")
    int8, fp16 = json.loads(outcome.out)["engines"]
    assert outcome.status == 1 and "self-check" in int8["error"] and fp16["error"] is None
    inspector = Inspector(Settings())
    health = inspector.health()
    inspector.close()
    assert health.level == WARN and "stepped down to tensorrt-fp16" in health.summary
    assert health.values["stepped_down"] and health.values["backend"] == "tensorrt-fp16"


def test_build_times_the_engines_and_loads_take_the_fastest(device, cli, caplog):
    device.seconds = {"int8": 2.0, "fp16": 1.0}
    assert load().backend.name == "tensorrt-int8"
    int8, fp16 = json.loads(cli("build", "--json").out)["engines"]
    assert int8["median_ms"] - fp16["median_ms"] == 1000 and fp16["used"] and not int8["used"]
    for model in (load(), load(backend="tensorrt")):
        assert model.backend.name == "tensorrt-fp16" and not model.backend.fallback_reasons
    assert load(backend="tensorrt-int8").backend.name == "tensorrt-int8" and not caplog.text

    device.spoil = lambda kind, name, value: 0 * value if kind == "fp16" else value
    assert load().backend.name == "tensorrt-int8" and "Stepped down" in caplog.text
    assert re.search(r"int8: passes .* ms \(in use\)\n.*fp16: .*fails", cli("build").out)


def test_timings_hold_only_for_their_own_gpu(device, cli):
    device.seconds = {"int8": 2.0, "fp16": 1.0}
    assert "ms (in use)" in cli("build").out.splitlines()[1]
    device.gpu = "RTX"
    cuda.gpu.cache_clear()
    assert load().backend.name == "tensorrt-int8"


@pytest.mark.parametrize(
    ("fault", "line"),
    [
        ("driver", "no NVIDIA driver. Run: sudo ubuntu-drivers install"),
        ("full", "too little GPU memory is free"),
        ("builder", "too little GPU memory is free"),
        ("old", "older than 10"),
    ],
)
def test_a_fault_of_the_device_is_one_line_and_the_cpu_takes_over(
    device, monkeypatch, cli, caplog, fault, line
):
    monkeypatch.setattr(cuda, "has_driver", lambda: fault != "driver")
    device.free = 1 << 20 if fault == "full" else device.free
    device.during_build = lambda: "Error Code 2: OutOfMemory (Requested size was 99 bytes.)"
    device.library.__version__ = "8.6.2" if fault == "old" else "10.3.0"
    assert load().backend.name == "onnxruntime"
    assert len(caplog.records) == 1 and line in caplog.text
    outcome = cli("build")
    assert outcome.status == 1 and line in outcome.out + outcome.err
    with pytest.raises(kanedge.CheckFailed, match=line):
        load(backend="tensorrt")


@pytest.mark.parametrize(("kilobytes", "used"), [(5000000, "tensorrt-int8"), (9000, "onnxruntime")])
def test_a_jetsons_page_cache_counts_as_free(device, monkeypatch, kilobytes, used):
    device.integrated, device.free = 1, 1 << 20
    monkeypatch.setattr(cuda, "MEMINFO", Path("meminfo"))
    cuda.MEMINFO.write_text(f"MemFree:    1024 kB\nMemAvailable:   {kilobytes} kB\n")
    assert load().backend.name == used


def cart_health(**options):
    model = kanedge.load("ultrasound", brief=True, **options)
    with Cart(model, CartSettings(dicom_port=0, spool_dir="spool")) as cart:
        return cart.health()["backend"], cart.health()["stepped_down"]


def test_the_finder_keeps_to_the_named_back_end(device, cli):
    scan, named = save(Path("a.png"), leaf_photo()[0]), ("--backend", "onnxruntime")
    assert cli("run", "ultrasound", scan, "--auto-box", *named).status == 0
    assert cart_health(backend="onnxruntime") == ("onnxruntime", False) and not device.builds


def test_build_leaves_a_cart_nothing_to_build_and_it_tells_of_a_step_down(device, cli):
    assert cli("build", "ultrasound").status == 0 and device.builds == 4
    assert cart_health() == ("tensorrt-int8", False)
    device.spoil = lambda kind, name, value: 0 * value if kind == "int8" else value
    assert cart_health() == ("tensorrt-fp16", True) and device.builds == 4


def test_with_no_gpu_only_a_bundle_made_for_one_says_so(monkeypatch, caplog, cli):
    monkeypatch.setattr(cuda, "has_driver", lambda: False)
    monkeypatch.setattr(tensorrt_builder, "installed", lambda: None)
    cuda.gpu.cache_clear()
    rgb = leaf_photo()[0]
    on_cpu = load().predict(rgb)
    assert not caplog.text
    bundle = kanedge.export("leaf", int8=True, target="jetson-orin-nx")
    assert np.array_equal(kanedge.load(bundle, brief=True).predict(rgb).mask, on_cpu.mask)
    assert "Stepped down to onnxruntime: there is no NVIDIA driver" in caplog.text
    outcome = cli("build", kanedge.export("leaf", int8=True).folder)
    assert outcome.status == 2 and "--target jetson-orin" in outcome.err


def test_the_plain_fp16_export_runs_through_the_same_session(device, leaf):
    model, pixels = load_checkpoint(shipped.locate("leaf", True)), leaf_photo(leaf.spec.size)[0]
    logits = baseline_tensorrt(baseline_half(model))(baseline_input(pixels, model.spec))[0]
    assert np.mean(logits.argmax(0) == leaf.backend.logits(pixels).argmax(0)) > 0.995
