"""The cart's health over MQTT: counts and states, and nothing of any patient."""

import time
from collections.abc import Callable

from kanedge.cart.worker import Worker
from kanedge.fleet.broker import Broker, Connected, Connection
from kanedge.fleet.messages import Stats, Values
from kanedge.fleet.topics import robot_topic

_EVERY_SECONDS = 5


class Heartbeat:
    def __init__(self, broker: Broker, name: str, health: Callable[[], Values]) -> None:
        self._health, self._due = health, 0.0
        self._topic = robot_topic(broker.prefix, name, "stats")
        self.connection = Connection(broker, robot_topic(broker.prefix, name, "status"))
        self._worker = Worker(self._beat)

    def _beat(self) -> bool:
        if Connected() in self.connection.events(0.25):
            self.connection.announce()
            self._due = 0.0
        if self.connection.up and time.monotonic() >= self._due:
            self._due = time.monotonic() + _EVERY_SECONDS
            self.connection.publish(self._topic, Stats(values=self._health()).encoded(), qos=0)
        return True

    def close(self) -> None:
        self._worker.close()
        self.connection.close()
