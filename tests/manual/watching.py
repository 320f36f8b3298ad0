"""Running programs under strace, to see every address that they or their libraries call."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.waiting import until

STRACE = shutil.which("strace")
_CALLS = "connect,sendto,sendmsg,sendmmsg,bind,getsockname"
_ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')
# Libraries keep quiet in CI, and kanedge's own switches must be set by the program under test.
_HUSHING = re.compile(r"CI|DO_NOT_TRACK|.*TELEMETRY.*|.*_OFFLINE|.*_proxy", re.IGNORECASE)


@dataclass(frozen=True)
class Watched:
    status: int
    out: str
    err: str
    called: set[str]
    """Each HOST:PORT, but for those that it listened at itself. A name's look-up is a call too."""
    bound: set[str]


def _addresses(trace, calls):
    lines = (line for line in trace if re.match(rf"\d+ +(<\.\.\. )?({calls})\b", line))
    found = (pair for line in lines for pair in _ADDRESS.findall(line))
    # Port 0 is nobody's. The C library "connects" to it to sort addresses, which sends nothing.
    return {f"{host}:{port}" for port, host in found if port != "0"}


def _catches_sigterm(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("SigCgt:")[1].split()[0], 16) >> signal.SIGTERM - 1 & 1


class Watcher:
    """Programs run in `folder`, one at a time. `home` takes the logs, and the user's own files."""

    def __init__(self, folder, home):
        self._logs, self._trace = (home / "out", home / "err"), home / "trace"
        self._lines_read = 0
        environment = {k: v for k, v in os.environ.items() if not _HUSHING.fullmatch(k)}
        environment |= {"HOME": str(home), "XDG_STATE_HOME": str(home), "OMP_NUM_THREADS": "1"}
        command = [STRACE, "-fqq", "--seccomp-bpf", "-e", _CALLS, "-o", self._trace]
        self._process = subprocess.Popen(
            [*command, sys.executable, Path(__file__).with_name("launcher.py")],
            cwd=folder,
            env=environment,
            text=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def close(self):
        self._process.communicate()

    def _news(self):
        return self._trace.read_text().splitlines()[self._lines_read :]

    def _stop_once_up(self, pid, callee):
        def called():
            return callee <= _addresses(self._news(), "connect")

        try:
            until(lambda: _catches_sigterm(pid) and called(), 120)
        except (FileNotFoundError, ProcessLookupError):
            return  # It ended by itself, and its status will tell.
        finally:
            if Path(f"/proc/{pid}").exists():
                os.kill(pid, signal.SIGTERM)

    def python(self, code, arguments=(), stop_after=None):
        """A service is stopped once it is up, and has called the addresses in `stop_after`."""
        for log in self._logs:
            log.write_text("")
        request = [code, [*map(str, arguments)], *map(str, self._logs)]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        pid = int(self._process.stdout.readline())
        try:
            if stop_after is not None:
                self._stop_once_up(pid, stop_after)
        finally:
            status, trace = int(self._process.stdout.readline()), self._news()
            self._lines_read += len(trace)
        called = _addresses(trace, "connect|send[a-z]+") - _addresses(trace, "getsockname|bind")
        bound = _addresses(trace, "bind")
        return Watched(status, *(log.read_text() for log in self._logs), called, bound)

    def kanedge(self, *arguments, stop_after=None):
        return self.python("from kanedge.cli import main; main()", arguments, stop_after)
