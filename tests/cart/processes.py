"""The cart as a process of its own and its peers, for the tests and benchmarks."""

import subprocess
import sys
import threading
from contextlib import contextmanager

from pynetdicom import AE

from kanedge.cart.peers import Peer
from tests import dcmtk
from tests.ports import free_port
from tests.scanner import PATIENT, drawn_scan, image, written
from tests.waiting import until


class CartProcess:
    """`kanedge cart --auto-send`. It always ends in a kill, and may be started again."""

    def __init__(self, folder, pacs, port=None, disk=None):
        self.port, self.log = port or free_port(), folder / "log"
        self.spool = (disk.folder if disk else folder) / "spool"
        options = "--dicom-port", self.port, "--pacs", pacs, "--spool-dir", self.spool
        fixed = ["-B", "-m", "kanedge", "cart", "--auto-send", "--breast-only", "--page-port", "0"]
        self._command = [sys.executable, *fixed, *map(str, options)]
        self._popen = disk.popen if disk else subprocess.Popen

    def start(self):
        # Through a pipe, since a limit on the size of files would stop the log too.
        self.process = self._popen(self._command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        with self.log.open("a") as log:
            self._logger = subprocess.Popen(["cat"], stdin=self.process.stdout, stdout=log)
        self.process.stdout.close()
        until(lambda: dcmtk.answers(self.port) or self.process.poll() is not None, 600)
        assert self.process.poll() is None, self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._logger.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def is_empty(self):
        if any(self.spool.glob("*.dcm")) or any(self.spool.glob("*-journal")):
            return False
        return PATIENT["PatientID"].encode() not in (self.spool / "spool.db").read_bytes()


class Scanner:
    """Sends new images, and sends again whatever was not acknowledged."""

    def __init__(self, folder, port):
        self._folder, self._port, self._pending = folder, port, None
        self.acknowledged = []

    def send(self):
        self._pending = self._pending or image(drawn_scan(len(self.acknowledged) % 4)[0][..., 0])
        if dcmtk.storescu(self._port, written(self._pending, self._folder / "next.dcm")) != [0]:
            return False
        self.acknowledged.append(self._pending.SOPInstanceUID)
        self._pending = None
        return True

    def start(self):
        def keep_sending():
            while not self._over.wait(0.4):
                self.send()

        self._over, self._thread = threading.Event(), threading.Thread(target=keep_sending)
        self._thread.daemon = True
        self._thread.start()

    def stop(self):
        self._over.set()
        self._thread.join()


@contextmanager
def archive(services, *handlers):
    """A PACS that does as its pynetdicom handlers say."""
    entity = AE()
    for service in services:
        entity.add_supported_context(service)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=list(handlers))
    try:
        yield Peer("PACS", *server.server_address)
    finally:
        entity.shutdown()
