"""DCMTK's tools and dciodvfy on loopback, for the tests and benchmarks."""

import re
import socket
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import dcmread

from tests.ports import free_port
from tests.waiting import until

BIN = Path("/usr/bin")  # pynetdicom puts scripts of the same names on the path.
INSTALLED = (BIN / "storescu").exists() and (BIN / "dciodvfy").exists()


def tool(name, *arguments):
    command = [BIN / name, *map(str, arguments)]
    environment = {"TCP_NODELAY": "1"}
    return subprocess.run(
        command, capture_output=True, text=True, errors="replace", env=environment
    )


def answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def storescu(port, *arguments):
    """The status of each object that was answered."""
    done = tool("storescu", "-d", "-R", "-nh", "-aec", "KANEDGE", "127.0.0.1", port, *arguments)
    found = re.findall(r"DIMSE Status +: 0x(\w{4})", done.stdout + done.stderr)
    return [int(status, 16) for status in found]


def rendered(path, out, frame=0):
    """None where DCMTK cannot."""
    for name in ("dcmj2pnm", "dcml2pnm"):
        if not tool(name, "+F", frame + 1, path, out).returncode:
            return np.asarray(Image.open(out).convert("RGB"))
    return None


def errors(path):
    lines = tool("dciodvfy", path).stderr.splitlines()
    assert lines, "dciodvfy names the kind of object, at least"
    return [line for line in lines if "Error" in line or "Abort" in line]


class Running:
    """A server in a process of its own. A subclass's `start` sets `_process`."""

    def kill(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


class Server(Running):
    def __init__(self, name, *options):
        self.port, self._process = free_port(), None
        self.address = f"PACS@127.0.0.1:{self.port}"
        self._command = [BIN / name, *map(str, options), str(self.port)]

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(self._command, env={"TCP_NODELAY": "1"}, **quiet)
        until(lambda: answers(self.port))


class Pacs(Server):
    """It keeps each object that it is sent, repeats included."""

    def __init__(self, folder, *options):
        super().__init__("storescp", "--unique-filenames", "-od", folder, *options)
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def received(self):
        """Ask once the sender has finished, or the last may be half written."""
        return [dcmread(path) for path in sorted(self.folder.iterdir())]
