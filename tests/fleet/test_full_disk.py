"""A robot's outbox on a disk of 5 MB."""

import subprocess
import sys

import pytest

from tests.disks import small_disk

_START = """
import sys, time
from pathlib import Path
from kanedge.fleet.delivery import Delivery
from kanedge.fleet.outbox import Item, Kind, Outbox
from kanedge.io.queue import DISK_FAULTS
outbox = Outbox(Path(sys.argv[1]))
"""
_FILL = """
count = 0
try:
    while True:
        outbox.put("", [Item("r", str(count + n), Kind.mask, bytes(6000)) for n in range(4)])
        count += 4
except DISK_FAULTS:
    print(count)
if sys.argv[2] == "closed":
    outbox.close()
else:
    sys.stdout.flush()
    import os; os._exit(0)
"""
_DRAIN = """
outbox.readdress("", "broker")
delivery, sent = Delivery(outbox, "broker"), []
while outbox.backlogs():
    delivery.collector_said("c", True)
    delivery.advance(lambda it: sent.append(it.id) or not delivery.receipt((it.id, it.kind)))
print(len(sent), len(set(sent)), flush=True)
input()
while outbox.backlogs() or outbox.unwritten:
    time.sleep(0.1)
outbox.put("broker", [Item("r", "new", Kind.mask, bytes(6000))])
print(Outbox(outbox.folder).backlog("broker").unsent)
"""


@pytest.mark.parametrize("ending", ["closed", "killed"])
@pytest.mark.parametrize("by_others_too", [False, True])
def test_a_full_outbox_opens_drains_and_records_again(ending, by_others_too):
    with small_disk("disk") as disk:

        def python(program):
            command = [sys.executable, "-B", "-c", _START + program, disk.folder / "out", ending]
            return disk.popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

        count = int(python(_FILL).communicate(timeout=120)[0])
        assert count * 6000 > 3e6
        if by_others_too:
            disk.fill()
        draining = python(_DRAIN)
        assert draining.stdout.readline().split() == [str(count)] * 2
        disk.free()
        if not disk.mounted:  # A limit, unlike a disk, leaves no room for the log to be emptied.
            disk.enlarge()
        assert draining.communicate("\n", timeout=120)[0] == "1\n"
