"""The office's side of remote control: which robots are there, and asking each of them."""

import queue
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from kanedge.errors import CheckFailed, InputError, KanedgeError
from kanedge.fleet.broker import Broker, Connected, Connection, Received, Subscribed
from kanedge.fleet.messages import Reply, Request, State, Status
from kanedge.fleet.topics import robot_topic

_AT_ONCE = 8
_QUIET_SECONDS, _BROKER_SECONDS = 1.0, 30
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 3, 20


@dataclass(frozen=True)
class Outcome:
    robot: str
    text: str
    failed: bool = False


class Operator:
    def __init__(self, broker: Broker, timeout_s: float = 60) -> None:
        """A robot that says nothing for `timeout_s` is given up on."""
        self._broker, self._timeout_s = broker, timeout_s
        self._states: dict[str, State] = {}
        self._online: dict[str, bool] = {}
        self._replies: dict[tuple[str, str], queue.SimpleQueue[Reply]] = {}
        self._listening, self._last_retained = False, 0.0
        self._closed = threading.Event()
        self._connection = Connection(broker)
        self._thread = threading.Thread(target=self._listen, daemon=True)
        self._thread.start()

    def _listen(self) -> None:
        any_robot, last = f"{self._broker.prefix}/+", None
        while not self._closed.is_set():
            for event in self._connection.events(0.1):
                if isinstance(event, Connected):
                    self._connection.subscribe([f"{any_robot}/status", f"{any_robot}/state"])
                    # Its answer comes behind what the first one retains, however slow the link.
                    last = self._connection.subscribe([f"{any_robot}/reply"])
                elif isinstance(event, Subscribed) and event.mid == last:
                    self._last_retained, self._listening = time.monotonic(), True
                elif isinstance(event, Received):
                    with suppress(InputError):
                        self._read(event)

    def _read(self, message: Received) -> None:
        *_, name, kind = message.topic.split("/")
        robot = unquote(name)
        if message.retained:
            self._last_retained = time.monotonic()
        if kind == "status":
            self._online[robot] = Status.checked(kind, message.payload).online
        elif kind == "state":
            self._states[robot] = State.checked(kind, message.payload)
        else:
            reply = Reply.checked(kind, message.payload)
            if waiting := self._replies.get((robot, reply.id)):
                waiting.put(reply)

    def _learn_robots(self) -> None:
        """The broker retains each robot's state, and sends them all on subscribing."""
        deadline = time.monotonic() + _BROKER_SECONDS
        while not self._listening or time.monotonic() < self._last_retained + _QUIET_SECONDS:
            if self._connection.fault or (not self._listening and time.monotonic() > deadline):
                raise InputError(self._connection.fault or "the broker does not answer")
            time.sleep(0.02)

    def _obstacle(self, robot: str) -> str | None:
        if robot not in self._states:
            return "no node of that name has used this broker and prefix"
        if not self._states[robot].remote_control:
            return "its remote control is off, or its kanedge is older than 0.4.0"
        return None if self._online.get(robot) else "it is offline. Try again when it is back."

    def ask(self, robot: str, **fields: Any) -> Reply:
        """Repeats the request until it is answered. A refusal is raised."""
        request = Request(id=secrets.token_hex(8), **fields)
        replies = self._replies[robot, request.id] = queue.SimpleQueue()
        topic, pause = robot_topic(self._broker.prefix, robot, "request"), _FIRST_RETRY_SECONDS
        due, deadline = 0.0, time.monotonic() + self._timeout_s
        try:
            while (now := time.monotonic()) < deadline and not self._closed.is_set():
                if now >= due:
                    self._connection.publish(topic, request.encoded(), qos=0)
                    due, pause = now + pause, min(2 * pause, _LAST_RETRY_SECONDS)
                    due = min(due, now + self._timeout_s / 3)
                with suppress(queue.Empty):
                    if (reply := replies.get(timeout=0.1)).error:
                        kept = f" It still runs {reply.model}." if reply.model else ""
                        raise CheckFailed(f"{reply.error.rstrip('.')}.{kept}")
                    if not reply.working:
                        return reply
                    deadline = time.monotonic() + self._timeout_s
        finally:
            del self._replies[robot, request.id]
        raise CheckFailed(
            f"no answer for {self._timeout_s:g} s. Check its link, and the broker's access list."
        )

    def _outcome(self, robot: str, job: Callable[[str], str]) -> Outcome:
        try:
            if obstacle := self._obstacle(robot):
                raise CheckFailed(obstacle)
            return Outcome(robot, job(robot))
        except KanedgeError as error:
            return Outcome(robot, str(error), failed=True)

    def each(self, robots: Sequence[str], job: Callable[[str], str]) -> Iterator[Outcome]:
        """Do `job` for these robots, or else for all whose remote control is on."""
        self._learn_robots()
        if not robots:
            states = dict(self._states)
            robots = sorted(name for name, state in states.items() if state.remote_control)
            if not robots:
                where = self._broker.destination
                raise CheckFailed(f"no robot at {where} has remote control on ({len(states)} seen)")
            for name in sorted(states.keys() - set(robots)):
                yield Outcome(name, f"skipped: {self._obstacle(name)}")
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            try:
                jobs = [pool.submit(self._outcome, robot, job) for robot in dict.fromkeys(robots)]
                yield from (done.result() for done in as_completed(jobs))
            except BaseException:
                self._closed.set()  # Or Ctrl+C would wait for every upload.
                raise

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._connection.close()
