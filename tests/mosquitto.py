"""A real Mosquitto on loopback, for the tests and benchmarks."""

import getpass
import json
import secrets
import shutil
import socket
import subprocess

from tests.ports import free_port
from tests.waiting import until

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")


class Mosquitto:
    def __init__(self, folder, settings="allow_anonymous true"):
        self.port = free_port()
        self.url, self._folder = f"mqtt://127.0.0.1:{self.port}", folder
        self._config, self._watchers = folder / f"mosquitto-{self.port}.conf", []
        self._config.write_text(
            f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self):
        self._process = subprocess.Popen([MOSQUITTO, "-c", self._config], stderr=subprocess.DEVNULL)
        until(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for watcher in self._watchers:
            watcher.kill()
            watcher.wait()
        self.kill()

    def _client(self, program, topic):
        return [program, "-h", "127.0.0.1", "-p", str(self.port), "-q", "1", "-t", topic]

    def publish(self, topic, payload, *options):
        command = [*self._client("mosquitto_pub", topic), "-s", *options]
        subprocess.run(command, input=payload, check=True)

    def watch(self):
        """Start Mosquitto's own subscriber. Gives a function from a topic to its JSON payloads.

        Its `catch_up()` waits until it has seen all that the broker has taken so far.
        """
        log = self._folder / f"seen-{self.port}-{len(self._watchers)}"
        with log.open("w") as file:
            command = [*self._client("mosquitto_sub", "#"), "-v"]
            self._watchers.append(subprocess.Popen(command, stdout=file))

        def seen(topic):
            lines = (
                line.partition(" ") for line in log.read_text(errors="replace").split("\n")[:-1]
            )
            return [json.loads(payload) for name, _, payload in lines if name == topic]

        def catch_up():
            mark = secrets.randbits(32)
            self.publish("ready", str(mark).encode(), "-r")
            until(lambda: mark in seen("ready"))

        catch_up()
        seen.catch_up = catch_up
        return seen
