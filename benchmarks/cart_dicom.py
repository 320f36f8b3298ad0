"""`kanedge cart` between DCMTK's tools: random kills, delay, and a long loop. Prints JSON."""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import typer
from harness import peak_mb

from tests import dcmtk
from tests.scanner import SECRETS, drawn_scan, image, source_of, written
from tests.waiting import until


class Service:
    def __init__(self, folder: Path, pacs: dcmtk.Pacs) -> None:
        self.port, self.spool, self.log = dcmtk.free_port(), folder / "spool", folder / "log"
        options = "--dicom-port", self.port, "--pacs", pacs.address, "--spool-dir", self.spool
        fixed = "-m", "kanedge", "cart", "--auto-send", "--breast-only"
        self._command = [sys.executable, *fixed, *map(str, options)]

    def __enter__(self) -> "Service":
        with self.log.open("a") as log:
            self.process = psutil.Popen(self._command, stdout=log, stderr=subprocess.STDOUT)
        until(lambda: dcmtk.answers(self.port) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def is_empty(self) -> bool:
        if any(self.spool.glob("*.dcm")) or any(self.spool.glob("*-journal")):
            return False
        return b"MRN4471902" not in (self.spool / "spool.db").read_bytes()


class Scanner:
    """Sends new images, and sends again whatever was not acknowledged."""

    def __init__(self, folder: Path, port: int) -> None:
        self._folder, self._port, self._pending = folder, port, None
        self.acknowledged: list[str] = []

    def send(self) -> bool:
        self._pending = self._pending or image(drawn_scan(len(self.acknowledged) % 4)[0][..., 0])
        if dcmtk.storescu(self._port, written(self._pending, self._folder / "next.dcm")) != [0]:
            return False
        self.acknowledged.append(self._pending.SOPInstanceUID)
        self._pending = None
        return True

    def send_until_cut_off(self) -> None:
        while self.send():
            time.sleep(0.15)


def kills(folder: Path, count: int) -> dict[str, float]:
    """The PACS is down for the first half of them."""
    pacs, rng = dcmtk.Pacs(folder / "pacs"), random.Random(0)
    service = Service(folder, pacs)
    scanner = Scanner(folder, service.port)
    try:
        for number in range(count):
            if number == count // 2:
                pacs.start()
            with service:
                assert scanner.send()
                sending = threading.Thread(target=scanner.send_until_cut_off)
                sending.start()
                time.sleep(rng.uniform(0.2, 1.5))
            sending.join()
        with service:
            assert scanner.send()
            until(service.is_empty, 600)
    finally:
        pacs.kill()
    received = pacs.received()
    stored = {result.SOPInstanceUID: result for result in received}
    assert all(result == stored[result.SOPInstanceUID] for result in received)
    reports = [result for result in stored.values() if result.Modality == "SR"]
    assert sorted(map(source_of, reports)) == sorted(scanner.acknowledged)
    found = Counter(source_of(r) for r in reports if "measurements" in r.SeriesDescription)
    for modality in ("SEG", "OT"):
        sources = (r.SourceImageSequence[0] for r in stored.values() if r.Modality == modality)
        assert found and Counter(source.ReferencedSOPInstanceUID for source in sources) == found
    assert len(received) - len(stored) <= count, "a kill repeats at most the object in flight"
    assert not any(secret in service.log.read_text() for secret in SECRETS)
    return {
        "kills": count,
        "acknowledged images, each with one set of results": len(scanner.acknowledged),
        "objects stored": len(stored),
        "transfers, with repeats of the same object": len(received),
    }


def delay(folder: Path, count: int) -> dict[str, float]:
    times = []
    with dcmtk.Pacs(folder / "pacs") as pacs, Service(folder, pacs) as service:
        for _ in range(count + 1):
            path = written(image(drawn_scan(size=(800, 600))[0], "RGB"), folder / "next.dcm")
            start = time.perf_counter()
            assert dcmtk.storescu(service.port, path) == [0]
            until(service.is_empty)
            times.append(time.perf_counter() - start)
    assert len(pacs.received()) == 3 * (count + 1)
    return {"800x600 image from the scanner to the PACS, ms": 1000 * float(np.median(times[1:]))}


def long_loop(folder: Path, frames: int) -> dict[str, float]:
    grey = drawn_scan(size=(800, 600))[0][..., 0]
    loops = [written(image(np.tile(grey, (n, 1, 1))), folder / f"{n}.dcm") for n in (2, frames)]
    peaks = []
    with dcmtk.Pacs(folder / "pacs") as pacs, Service(folder, pacs) as service:
        for loop in loops:
            assert dcmtk.storescu(service.port, loop) == [0]
            until(service.is_empty)
            peaks.append(peak_mb(service.process.pid))
    megabytes = loops[1].stat().st_size / 1e6
    assert len(pacs.received()) == 8 and peaks[1] - peaks[0] < megabytes / 2
    return {
        "frames in the long loop": frames,
        "long loop, MB": megabytes,
        "peak memory after a loop of 2 frames, MB": peaks[0],
        "peak memory after the long loop, MB": peaks[1],
    }


def main(quick: bool = False, only: str = "") -> None:
    if not dcmtk.INSTALLED:
        print("DCMTK and dicom3tools", file=sys.stderr)
        raise typer.Exit(77)
    parts = {
        kills: 2 if quick else 50,
        delay: 1 if quick else 30,
        long_loop: 200 if quick else 1000,
    }
    figures = {}
    for part, size in parts.items():
        with TemporaryDirectory() as name:
            figures |= part(Path(name), size) if only in part.__name__ else {}
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
