"""Files that earlier releases wrote. Today's code must open each whole, and get their results."""

import csv
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import nibabel
import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open

import kanedge
from kanedge.cart import spool
from kanedge.cart.service import Cart
from kanedge.cart.settings import CartSettings
from kanedge.fleet import outbox
from kanedge.fleet.inspector import Inspector, Settings
from kanedge.fleet.survey import store
from kanedge.io.queue import Item
from kanedge.models import checkpoint
from kanedge.runtime import bundle
from tests import dcmtk
from tests.samples import need
from tests.waiting import until

HERE = Path(__file__).parent
MODELS = sorted(path.parent for path in HERE.glob("*/*/model.safetensors"))
FLEETS = sorted(HERE.glob("*/fleet"))
_EXACT = "width", "height", "basis", "grade", "anomaly"


def named(folder):
    return f"{folder.parent.name}-{folder.name}"


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def labels(path):
    return np.asarray(nibabel.load(path).dataobj if ".nii" in str(path) else Image.open(path))


def assert_gives_what_it_gave(cli, model, sample, kind, agreement, *options):
    outcome = cli("run", model, next(sample.glob("input.*")), "--json", "--out", "out", *options)
    assert outcome.status == 0, outcome.err
    for now, then in zip(outcome.lines, lines(sample / f"{kind}.jsonl"), strict=True):
        assert all(now[key] == then[key] for key in _EXACT if key in then)
        if then.get("severity_pct"):
            assert now["severity_pct"] == pytest.approx(then["severity_pct"], rel=0.05)
        if "score" in then:
            assert now["score"] == pytest.approx(then["score"], rel=10 * (1 - agreement))
        else:
            mask = labels(next(sample.glob(f"{kind}-mask.*")))
            assert len(np.unique(mask)) > 1 and np.mean(labels(now["mask"]) == mask) >= agreement


def test_every_version_of_every_format_has_a_sample():
    def checkpoint_version(sample):
        with safe_open(sample / "model.safetensors", "np") as file:
            return json.loads(file.metadata()["kanedge"])["format"]

    def user_version(path):
        return int.from_bytes(path.read_bytes()[60:64], "big")

    manifests = (json.loads((sample / "bundle/manifest.json").read_text()) for sample in MODELS)
    for found, newest in (
        (map(checkpoint_version, MODELS), checkpoint.FORMAT),
        ((manifest["kanedge_bundle"] for manifest in manifests), bundle.FORMAT),
        (map(user_version, HERE.rglob("outbox.db")), outbox._SCHEMA.version),
        (map(user_version, HERE.rglob("survey.db")), store._SCHEMA.version),
        (map(user_version, HERE.rglob("spool.db")), spool._SCHEMA.version),
    ):
        assert set(found) == set(range(1, newest + 1)), "see tests/stored/make.py"


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("sample", MODELS, ids=named)
def test_a_bundle_gives_what_it_gave(cli, sample, backend):
    assert_gives_what_it_gave(cli, sample / "bundle", sample, "bundle", 0.995, "--backend", backend)


@pytest.mark.parametrize("sample", MODELS, ids=named)
def test_a_checkpoint_gives_what_it_gave_and_exports_to_int8_with_no_data(cli, sample):
    assert_gives_what_it_gave(cli, sample / "model.safetensors", sample, "checkpoint", 0.999)
    exported = kanedge.export(sample / "model.safetensors", int8=True)
    assert exported.report.precision == "int8" and exported.report.stored_scores
    assert_gives_what_it_gave(cli, exported.folder, sample, "bundle", 0.99)


@pytest.mark.parametrize("sample", FLEETS, ids=named)
def test_an_outbox_is_delivered_into_a_survey_which_keeps_what_it_had(cli, mosquitto, sample):
    shutil.copytree(sample, "old")
    with closing(outbox.Outbox(Path("old"))) as box:
        (backlog,) = box.backlogs()
    pictures = 0 if sample.parent.name < "0.4.0" else 2  # for each pair of results
    assert (backlog.unsent, backlog.awaiting_receipt) == (4 + pictures, 4 + pictures)
    link = "--mqtt", mosquitto.url
    collect = [sys.executable, "-m", "kanedge", "collect", *link, "--out", "old/survey.db"]
    with subprocess.Popen(collect) as collector:
        try:
            cli("outbox", *link, "--outbox-dir", "old", "--take-over", backlog.destination)
            until(
                lambda: str(mosquitto.port) not in cli("outbox", *link, "--outbox-dir", "old").out
            )
        finally:
            collector.terminate()
    assert cli("report", "old/survey.db", "--out", "map").status == 0
    with open("map/results.csv", encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["source"])
    for index, (row, then) in enumerate(zip(rows, lines(sample / "results.jsonl"), strict=True)):
        assert (row["robot"], row["source"], row["grade"]) == (
            "rover",
            then["source"],
            then["grade"],
        )
        assert float(row["severity_pct"]) == pytest.approx(then["severity_pct"], abs=0.01)
        assert float(row["lat"]) == pytest.approx(45 + index / 3600, abs=1e-6)
    with closing(sqlite3.connect("old/survey.db")) as db:
        masks = [png for (png,) in db.execute("SELECT png FROM masks JOIN results USING (id)")]
        assert db.execute("SELECT count(*) FROM pictures").fetchone() == (3 * pictures,)
    assert len(masks) == len(rows) and all(png.startswith(b"\x89PNG") for png in masks)
    with closing(outbox.Outbox(Path("old"))) as box:
        box.put("", [Item("rover", "new", outbox.Kind.picture, b"{}")])
        assert box.backlog("").unsent == 1


@pytest.mark.parametrize("sample", sorted(HERE.glob("*/robot")), ids=named)
def test_a_robot_keeps_its_remote_changes_and_its_doubtful_frame(cli, sample):
    shutil.copytree(sample, "old")
    with closing(Inspector(Settings("rover", outbox_dir="old", remote_control=True))) as robot:
        assert robot.model.label.startswith("surface@") and not robot.enabled
    assert cli("fetch", "--outbox-dir", "old", "--out", "frames").status == 0
    assert [Image.open(path).size for path in Path("frames").iterdir()] == [(128, 112)]


@pytest.mark.parametrize("sample", sorted(HERE.glob("*/spool")), ids=named)
def test_a_spool_keeps_its_examination_and_files_it_and_its_queue(sample):
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")
    shutil.copytree(sample / "spool", "spool")
    model = kanedge.load("ultrasound", threads=1, brief=True)
    with (
        dcmtk.Pacs("pacs") as pacs,
        Cart(model, CartSettings(dicom_port=0, spool_dir="spool", pacs=pacs.address)) as cart,
    ):
        (image,) = cart.inbox.images()
        (lesion,) = cart.inbox.review(image.id).outlined[0].lesions
        then = json.loads((sample / "measures.json").read_text())
        assert json.loads(json.dumps({key: getattr(lesion.measures, key) for key in then})) == then
        cart.inbox.accept(image.id, image.revision, "Operator^Ann")
        until(lambda: cart.health()["sent"] == 7)
    filed = sorted((found.PatientID, found.Modality) for found in pacs.received())
    assert filed == [
        *(("DEMO-1", modality) for modality in ("OT", "SEG", "SR", "US")),
        *(("MRN4471902", modality) for modality in ("OT", "SEG", "SR")),
    ]
