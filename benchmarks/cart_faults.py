"""`kanedge cart` while its surroundings fail. It checks what the PACS got, and prints JSON.

- `kills`: random kills, with DCMTK's storescp, which keeps every repeat and offers no commitment.
- `chaos`: Orthanc with storage commitment, a 5 MB disk, and all three failing at random.
- `stall`: a PACS that never answers for one Segmentation.
"""

import json
import random
import shutil
import sys
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import harness  # noqa: F401  It puts the tests on the path.
import typer
from pydicom import Dataset, uid
from pynetdicom import evt

from kanedge.cart.outgoing import SOP_CLASSES, sop_uids
from kanedge.cart.spool import Spool
from tests import dcmtk, orthanc
from tests.cart.processes import CartProcess, Scanner, archive
from tests.disks import small_disk
from tests.ports import free_port
from tests.scanner import SECRETS, source_of
from tests.waiting import until


def assert_one_set_each(stored: list[Dataset], acknowledged: list[str]) -> None:
    reports = [result for result in stored if result.Modality == "SR"]
    assert sorted(map(source_of, reports)) == sorted(acknowledged)
    found = Counter(source_of(r) for r in reports if "measurements" in r.SeriesDescription)
    for modality in ("SEG", "OT"):
        sources = (r.SourceImageSequence[0] for r in stored if r.Modality == modality)
        assert found and Counter(source.ReferencedSOPInstanceUID for source in sources) == found


def kills(folder: Path, count: int) -> dict[str, float]:
    """The PACS is down for the first half of them."""
    pacs, rng = dcmtk.Pacs(folder / "pacs"), random.Random(0)
    cart = CartProcess(folder, pacs.address)
    scanner = Scanner(folder, cart.port)
    try:
        for number in range(count):
            if number == count // 2:
                pacs.start()
            with cart:
                assert scanner.send()
                scanner.start()
                time.sleep(rng.uniform(0.2, 1.5))
            scanner.stop()
        with cart:
            assert scanner.send()
            until(cart.is_empty, 600)
    finally:
        pacs.kill()
    received = pacs.received()
    stored = {result.SOPInstanceUID: result for result in received}
    assert all(result == stored[result.SOPInstanceUID] for result in received)
    assert_one_set_each(list(stored.values()), scanner.acknowledged)
    assert len(received) - len(stored) <= count, "a kill repeats at most the object in flight"
    assert not any(secret in cart.log.read_text() for secret in SECRETS)
    return {
        "kills": count,
        "kills: acknowledged images, each with one set of results": len(scanner.acknowledged),
        "kills: objects stored": len(stored),
        "kills: transfers, with repeats of the same object": len(received),
    }


def lose_uncommitted(pacs: orthanc.Orthanc, cart: CartProcess) -> int:
    """Delete from the PACS what a dead cart has had no commitment for. Gives how many."""
    with (
        TemporaryDirectory() as name,
        closing(Spool(shutil.copytree(cart.spool, Path(name, "spool")))) as spool,
    ):
        keys = spool.keys(pacs.address, sent=True)
        uids = [sop_uids(spool.item(key, sent=True))[1] for key in keys]
    found = [one for text in uids for one in pacs.ask("POST /tools/lookup", text.encode()).json]
    assert all(pacs.ask(f"DELETE {one['Path']}").status == 200 for one in found)
    return len(found)


def chaos(folder: Path, rounds: int) -> dict[str, float]:
    """In each round some of the three fail, and come back, in any order and at any moment."""
    rng, faults, lost = random.Random(0), Counter(), 0
    with orthanc.loopback_only(), small_disk(folder / "disk") as disk:
        pacs = orthanc.Orthanc(folder / "orthanc", port := free_port())
        cart, scanner = CartProcess(folder, pacs.address, port, disk), Scanner(folder, port)
        breaking = {"cart": cart.kill, "PACS": pacs.kill, "disk": disk.fill}
        repairs = {"cart": cart.start, "PACS": pacs.start, "disk": disk.free}
        with pacs, cart:
            scanner.start()
            for number in range(rounds):
                before = len(scanner.acknowledged)
                until(lambda before=before: len(scanner.acknowledged) > before, 600)
                time.sleep(rng.uniform(0, 8) if number else 0)
                parts = rng.sample(list(breaking), rng.randint(1, 3) if number else 3)
                for part in parts:
                    breaking[part]()
                    time.sleep(rng.random())
                if "cart" in parts and "PACS" not in parts:
                    lost += lose_uncommitted(pacs, cart)
                for part in rng.sample(parts, len(parts)):
                    repairs[part]()
                    time.sleep(rng.random())
                faults.update(parts)
            scanner.stop()
            until(scanner.send, 600)  # The cart may have kept an image whose answer was lost.
            until(cart.is_empty, 600)
            (stored,) = pacs.studies().values()
    assert_one_set_each(stored, scanner.acknowledged)
    assert not any(secret in cart.log.read_text() for secret in SECRETS)
    return {f"chaos: failures of the {part}": number for part, number in faults.items()} | {
        "chaos: acknowledged images, each with one set of results": len(scanner.acknowledged),
        "chaos: objects in the PACS": len(stored),
        "chaos: objects stored, with those that the PACS then lost": len(stored) + lost,
    }


def stall(folder: Path, seconds: int) -> dict[str, float]:
    """An image comes every 2 s, so one comes just as each stall begins."""
    over, stalled, arrived, sent = threading.Event(), [], {}, {}

    def store(event: evt.Event) -> int:
        result = event.dataset
        if result.SOPClassUID == uid.SegmentationStorage and (
            not stalled or result.SOPInstanceUID in stalled
        ):
            stalled.append(result.SOPInstanceUID)
            over.wait(seconds)
            return 0xA700
        source = source_of(result) if result.Modality == "SR" else None
        source = source or result.SourceImageSequence[0].ReferencedSOPInstanceUID
        arrived[source, result.Modality] = time.monotonic()
        return 0

    with (
        archive(SOP_CLASSES, (evt.EVT_C_STORE, store)) as pacs,
        CartProcess(folder, str(pacs)) as cart,
    ):
        scanner, end = Scanner(folder, cart.port), time.monotonic() + seconds
        while time.monotonic() < end:
            assert scanner.send()
            sent[scanner.acknowledged[-1]] = time.monotonic()
            time.sleep(2)
        until(lambda: len(arrived) == 3 * len(sent) - 1, 120)
        over.set()
    return {
        "stall: times that it stalled": len(stalled),
        "stall: other objects": len(arrived),
        "stall: their longest delay, s": max(at - sent[key[0]] for key, at in arrived.items()),
    }


def main(quick: bool = False, only: str = "", kill_count: int = 50, chaos_rounds: int = 30) -> None:
    if not (dcmtk.INSTALLED and orthanc.INSTALLED):
        print("DCMTK, dicom3tools and Orthanc", file=sys.stderr)
        raise typer.Exit(77)
    sizes = (1, 1, 1) if quick else (kill_count, chaos_rounds, 100)
    figures = {}
    for part, size in zip((kills, chaos, stall), sizes, strict=True):
        with TemporaryDirectory() as name:
            figures |= part(Path(name), size) if only in part.__name__ else {}
    print(json.dumps({name: round(value, 1) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
