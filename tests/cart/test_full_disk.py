"""The cart as it is started, with its spool on a disk of 5 MB."""

import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests import dcmtk
from tests.cart.carts import holds_a_patient
from tests.disks import small_disk
from tests.http_client import ask
from tests.ports import free_port
from tests.samples import need
from tests.scanner import image, source_of, written
from tests.waiting import until


@pytest.fixture
def disk():
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")
    with small_disk("disk") as disk:
        yield disk


@contextmanager
def running(disk, *options):
    """Gives a function that gives its health. It ends in a kill."""
    fixed = "--page-port", "0", "--backend", "onnxruntime", "--breast-only", "--spool-mb", "6"
    given = map(str, ("--spool-dir", disk.folder / "spool", *options))
    command = [sys.executable, "-B", "-m", "kanedge", "cart", *fixed, *given]
    with disk.popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            yield lambda: ask(line.split()[-1], "GET /api/cart").json["health"]
        finally:
            process.kill()


def test_a_spool_that_has_filled_its_disk_restarts_and_drains(disk):
    port, pacs, acknowledged = free_port(), dcmtk.Pacs("pacs"), []
    options = "--dicom-port", port, "--pacs", pacs.address, "--auto-send"
    with running(disk, *options) as health:

        def refused_as_full():
            """A journal's room comes back, so the first refusal need not be the last word."""
            if dcmtk.storescu(port, written(one := image(), "a")) == [0]:
                return acknowledged.append(one.SOPInstanceUID)
            return health()["spool"] == "full"

        until(refused_as_full, 300)
        assert len(acknowledged) > 4
        until(lambda: health()["results_waiting"])
    disk.fill()
    with pacs, running(disk, *options) as health:
        until(lambda: health()["sent"] and not health()["results_waiting"])
        disk.free()
        until(lambda: not (health()["images_waiting"] or health()["spool_mb"]))
        until(lambda: health()["spool"] == "ok")
    received = pacs.received()
    assert len(received) == 3 * len(acknowledged) and not holds_a_patient(disk.folder / "spool")
    assert sorted(source_of(r) for r in received if r.Modality == "SR") == sorted(acknowledged)


def test_an_earlier_releases_spool_drains_before_there_is_room_to_migrate_it(disk, pacs):
    shutil.copytree(Path(__file__).parents[1] / "stored/0.2.0/spool/spool", disk.folder / "spool")
    disk.fill()
    with running(disk, "--dicom-port", 0, "--pacs", pacs.address, "--auto-send") as health:
        until(lambda: health()["sent"] == 4)
        assert health()["spool"] == "full" and health()["images_waiting"] == 1
        disk.free()
        until(lambda: health()["sent"] == 7 and not health()["spool_mb"])
    assert len(pacs.received()) == 7
