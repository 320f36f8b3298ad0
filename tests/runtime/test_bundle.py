import re
import shutil
from pathlib import Path

import onnx
import pytest

import kanedge
from kanedge import loading, shipped
from kanedge.runtime import autotune, bundle


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(shipped.locate("leaf"), tmp_path / "bundle"))


def rewrite(folder, changes, check=lambda _: None):
    """As a faulty exporter or engine would leave it: every checksum is right."""
    old = bundle.open_bundle(folder)
    files = {name: old.read(name) for name in old.manifest.sha256}
    bundle.write_bundle(folder, old.manifest, files | changes, check)


def with_a_wrong_layer(path):
    model = onnx.load(path)
    weights = [t for t in model.graph.initializer if len(t.dims) == 4][1]
    weights.raw_data = weights.raw_data[::-1]
    return model.SerializeToString()


@pytest.mark.parametrize(
    "name", ["model.onnx", "model.openvino.onnx", "probe.npz", "manifest.json"]
)
@pytest.mark.parametrize("damage", ["cut", "changed", "missing"])
def test_a_damaged_bundle_is_refused(folder, name, damage):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage != "missing":
        changed = content.replace(b"5", b"6", 1)
        (folder / name).write_bytes(content[: len(content) // 2] if damage == "cut" else changed)
    with pytest.raises(kanedge.InputError, match=name):
        kanedge.load(folder)


def test_an_engine_that_computes_wrongly_fails_the_self_check(folder):
    rewrite(folder, {"model.onnx": with_a_wrong_layer(folder / "model.onnx")})
    with pytest.raises(kanedge.CheckFailed, match="fails its self-check on onnxruntime"):
        kanedge.load(folder, backend="onnxruntime")


def test_loading_steps_past_a_back_end_that_fails(folder, monkeypatch, caplog):
    rewrite(folder, {"model.openvino.onnx": with_a_wrong_layer(folder / "model.openvino.onnx")})
    monkeypatch.setattr(loading, "fastest_first", lambda *_, **__: ["openvino", "onnxruntime"])
    assert kanedge.load(folder).backend.name == "onnxruntime"
    assert "self-check on openvino" in caplog.text


def test_back_ends_are_timed_once_and_the_faster_is_used(folder, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert 0 < autotune._seconds_apart(bundle.open_bundle(folder), "openvino", 1) < float("inf")
    seconds = {"onnxruntime": 2, "openvino": 1}
    monkeypatch.setattr(autotune, "_seconds_apart", lambda _, name, threads: seconds.pop(name))
    assert kanedge.load(folder, brief=True).backend.name == "onnxruntime"
    assert [kanedge.load(folder).backend.name for _ in range(2)] == ["openvino"] * 2
    assert kanedge.load(folder, brief=True).backend.name == "onnxruntime"


def test_a_bundle_of_format_1_gives_the_same_result(folder, leaf):
    new, old = bundle.open_bundle(folder), Path("old")
    pixels, expected = new.probe()
    files = {
        "model.onnx": new.read("model.onnx"),
        "probe.npz": bundle.pack_probe(pixels, expected.logits, {}),
    }
    manifest = new.manifest.model_copy(update={"kanedge_bundle": 1, "target": "cpu", "graphs": {}})
    bundle.write_bundle(old, manifest, files, lambda _: None)
    assert (kanedge.load(old, brief=True).predict(pixels).mask == leaf.predict(pixels).mask).all()


def test_a_newer_format_is_named(folder):
    path = folder / "manifest.json"
    path.write_text(re.sub(r'bundle": \d', 'bundle": 99', path.read_text()))
    with pytest.raises(kanedge.InputError, match="format 99 needs a newer kanedge"):
        kanedge.load(folder)


def test_an_interrupted_write_leaves_the_earlier_bundle(folder):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rewrite(folder, {"model.onnx": b"half"}, interrupt)
    assert list(folder.parent.iterdir()) == [folder]
    assert kanedge.load(folder, brief=True).classes == ["background", "leaf", "lesion"]
