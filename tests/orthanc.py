"""Debian's Orthanc, with its worklist and DICOMweb plug-ins, for the tests and benchmarks."""

import ctypes
import fcntl
import io
import json
import socket
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

from pydicom import dcmread

from tests import dcmtk, http_client
from tests.ports import free_port
from tests.waiting import until

PROGRAM = Path("/usr/sbin/Orthanc")
PLUGINS = [
    Path("/usr/share/orthanc/plugins", name)
    for name in ("libModalityWorklists.so", "libOrthancDicomWeb.so")
]
INSTALLED = all(path.exists() for path in (PROGRAM, *PLUGINS))
USER, PASSWORD = "cart", "p@ss word"
_NEW_NETWORK, _SET_FLAGS, _UP = 0x40000000, 0x8914, 1


@contextmanager
def loopback_only():
    """Orthanc 1.10 cannot be told where to listen. So this thread, and all that it starts, get a
    network with nothing but loopback. That takes root, without which Orthanc still refuses others.
    """
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        if moved := libc.unshare(_NEW_NETWORK) == 0:
            with socket.socket() as control:
                fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        try:
            yield
        finally:
            assert not moved or libc.setns(home.fileno(), _NEW_NETWORK) == 0


class Orthanc(dcmtk.Running):
    """It knows the cart at `cart_port`, and reports its commitments there."""

    def __init__(self, folder, cart_port):
        self.folder, self._process = Path(folder).resolve(), None
        self.port, self._http = free_port(), free_port()
        self.address = f"PACS@127.0.0.1:{self.port}"
        self.url = f"http://{USER}@127.0.0.1:{self._http}/dicom-web"
        self.worklists = self.folder / "worklists"
        self.worklists.mkdir(parents=True)
        settings = {
            "StorageDirectory": str(self.folder / "storage"),
            "IndexDirectory": str(self.folder / "storage"),
            "Plugins": list(map(str, PLUGINS)),
            "HttpPort": self._http,
            "HttpThreadsCount": 4,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": True,
            "RegisteredUsers": {USER: PASSWORD},
            "DicomAet": "PACS",
            "DicomPort": self.port,
            "DicomAlwaysAllowEcho": False,
            "DicomAlwaysAllowStore": False,
            "DicomCheckModalityHost": True,
            "DicomModalities": {"cart": ["KANEDGE", "127.0.0.1", cart_port]},
            "Worklists": {"Enable": True, "Database": str(self.worklists)},
            "DicomWeb": {"Enable": True},
        }
        (self.folder / "orthanc.json").write_text(json.dumps(settings))

    def start(self):
        command = [PROGRAM, self.folder / "orthanc.json"]
        with (self.folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stderr=log, env={"TCP_NODELAY": "1"})
        until(lambda: dcmtk.answers(self._http) or self._process.poll() is not None)
        assert self._process.poll() is None, (self.folder / "log").read_text()

    def ask(self, line, body=None):
        login = {"Authorization": http_client.basic(USER, PASSWORD)}
        return http_client.ask(f"http://127.0.0.1:{self._http}/", line, body, login)

    def studies(self):
        """The objects in each of its studies, by patient ID and study UID, as it files them."""
        found = {}
        for study in self.ask("GET /studies?expand").json:
            key = study["PatientMainDicomTags"]["PatientID"]
            instances = self.ask(f"GET /studies/{study['ID']}/instances").json
            files = (self.ask(f"GET /instances/{one['ID']}/file").body for one in instances)
            found[key, study["MainDicomTags"]["StudyInstanceUID"]] = [
                dcmread(io.BytesIO(file)) for file in files
            ]
        return found
