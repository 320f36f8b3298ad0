"""Processes in the ROS environment that `.ci/ros-env` makes, for the tests and benchmarks."""

import os
import random
import signal
import socket
import subprocess
import weakref
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from pathlib import Path

HERE = Path(__file__).parent
_LOOPBACK = "<address>127.0.0.1</address>"
_ONLY = f"""<maxInitialPeersRange>8</maxInitialPeersRange>
<interfaceWhiteList>{_LOOPBACK}</interfaceWhiteList>"""
_PEERS = f"""<builtin>
  <metatrafficUnicastLocatorList>
    <locator><udpv4>{_LOOPBACK}</udpv4></locator>
  </metatrafficUnicastLocatorList>
  <initialPeersList><locator><udpv4>{_LOOPBACK}</udpv4></locator></initialPeersList>
</builtin>"""


def _reserve_domain(owner):
    """One that no other test on this machine has, for as long as `owner` lives."""
    claim = socket.socket(socket.AF_UNIX)
    weakref.finalize(owner, claim.close)
    for domain in random.SystemRandom().sample(range(30, 100), 70):
        with suppress(OSError):
            claim.bind(f"\0kanedge-test-ros-domain-{domain}")
            return domain
    raise RuntimeError("every ROS domain is taken")


class Ros:
    """A ROS graph on loopback, with a domain, a state folder and logs of its own."""

    def __init__(self, root, folder):
        self.root, self.folder = Path(root).resolve(), folder
        self.config = self.root / "install/share/kanedge/config"
        self._domain = _reserve_domain(self)
        # ROS's own LOCALHOST range would add transports that listen on every interface.
        udp, end = "<type>UDPv4</type>", "</userTransports>"
        shipped = (self.config / "large_frames.xml").read_text()
        assert shipped.count(udp) == shipped.count(end) == 1
        self._profile = folder / "loopback.xml"
        self._profile.write_text(shipped.replace(udp, udp + _ONLY).replace(end, end + _PEERS))

    def _start(self, *command, **options):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("ROS_", "FASTDDS_"))}
        environment = inherited | {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
            "ROS_DOMAIN_ID": str(self._domain),
            "ROS_LOG_DIR": str(self.folder / "ros-log"),
            "XDG_STATE_HOME": str(self.folder / "state"),
            "FASTRTPS_DEFAULT_PROFILES_FILE": str(self._profile),
        }
        return subprocess.Popen([self.root / "run", *command], env=environment, **options)

    @contextmanager
    def node(self, params_file=None, **parameters):
        """The installed executable, by default with the shipped parameters. It logs to `.log`."""
        command = [self.root / "install/lib/kanedge/field_inspect", "--ros-args"]
        command += ["--params-file", params_file or self.config / "field_inspect.yaml"]
        for name, value in ({"threads": 1} | parameters).items():
            command += ["-p", f"{name}:={value}"]
        log = self.folder / "node.log"
        with log.open("w") as file:
            process = self._start(*command, stdout=file, stderr=file)
        process.log = log
        with _ended(process):
            yield process

    @contextmanager
    def peer(self, script):
        """Calls the methods of the object that a script in this folder hands to `serve`."""
        ours, theirs = Pipe()
        with ours, theirs:
            fd = theirs.fileno()
            process = self._start("python", HERE / script, str(fd), pass_fds=[fd], stdout=2)
            theirs.close()
            try:
                yield _Remote(ours)
            finally:
                ours.close()
                with _ended(process, first=None):
                    pass


@contextmanager
def _ended(process, first=signal.SIGINT):
    try:
        yield
    finally:
        if first:
            process.send_signal(first)
        try:
            process.wait(30)
        finally:
            process.kill()  # Only as a last resort: it leaves shared memory behind.


class _Remote:
    def __init__(self, connection):
        self._connection = connection

    def __getattr__(self, method):
        def call(*arguments, **options):
            self._connection.send((method, arguments, options))
            return self._connection.recv()

        return call
