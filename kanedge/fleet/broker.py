"""An MQTT connection that keeps itself up, and hands over what happens as a queue of events."""

import os
import queue
import secrets
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from kanedge.errors import InputError
from kanedge.fleet.messages import MAX_PAYLOAD, Status
from kanedge.fleet.topics import DEFAULT_PREFIX, checked_prefix
from kanedge.redact import redact_argument

WINDOW = 200
"""Messages in flight. It stays below the queue that brokers keep for a slow subscriber."""
_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MOST_WAITING = 50_000  # Senders repeat whatever is dropped beyond this.


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    prefix: str
    tls: ssl.SSLContext | None
    user: str | None
    password: str | None = field(repr=False)

    @property
    def destination(self) -> str:
        """What a backlog is addressed to."""
        return f"{self.host}:{self.port}/{self.prefix}"


def _tls(ca_file: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=os.path.expanduser(ca_file) or None)
    except OSError as error:
        raise InputError(f"{ca_file}: not a readable PEM certificate ({error.strerror})") from None


def _password(password_file: str) -> str | None:
    if not password_file:
        return os.environ.get("KANEDGE_MQTT_PASSWORD", "").rstrip("\r\n") or None
    try:
        password = Path(password_file).expanduser().read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        raise InputError(f"{password_file}: cannot be read as a UTF-8 password file") from None
    if not password or not password.isprintable():
        raise InputError(f"{password_file}: it must hold one line of UTF-8, which is the password")
    return password


def broker_at(
    url: str, prefix: str = DEFAULT_PREFIX, ca_file: str = "", password_file: str = ""
) -> Broker:
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port or _PORTS[parts.scheme]
        if (
            not host
            or parts.port == 0
            or parts.scheme not in _PORTS
            or parts.path.strip("/") + parts.query + parts.fragment
        ):
            raise ValueError
        host.encode("idna")
    except (ValueError, KeyError):
        shown = redact_argument(url)
        raise InputError(f"'{shown}' is not mqtt://HOST[:PORT] or mqtts://HOST[:PORT]") from None
    if ca_file and parts.scheme != "mqtts":
        raise InputError("a CA file is for TLS, so the URL must start with mqtts://")
    if parts.scheme == "mqtt" and port == _PORTS["mqtts"]:
        raise InputError(f"port {port} is for TLS, so the URL must start with mqtts://")
    if password_file and parts.password:
        raise InputError("give the password in the URL or in a file, not in both")
    user = unquote(parts.username) if parts.username else None
    if password_file and not user:
        raise InputError("a password needs a user: mqtts://USER@HOST")
    password = unquote(parts.password) if parts.password else _password(password_file)
    tls = _tls(ca_file) if parts.scheme == "mqtts" else None
    return Broker(host, port, checked_prefix(prefix), tls, user, password)


@dataclass(frozen=True)
class Connected:
    pass


@dataclass(frozen=True)
class Subscribed:
    mid: int


@dataclass(frozen=True)
class Acknowledged:
    mid: int


@dataclass(frozen=True)
class Received:
    topic: str
    payload: bytes
    retained: bool


Event = Connected | Subscribed | Acknowledged | Received | None
"""None only wakes the reader."""


class Connection:
    """Callbacks only queue events, because an exception in one would end paho's thread."""

    def __init__(
        self,
        broker: Broker,
        status_topic: str | None = None,
        status: Callable[..., Status] = Status,
    ) -> None:
        """`status` makes what is announced on `status_topic`, from `online` and `session`."""
        self._status_topic, self._make_status = status_topic, status
        self._events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.session = secrets.token_hex(8)
        self.fault: str | None = None
        """Why the last attempt to connect failed."""
        self.dropped = 0
        self._client = client = mqtt.Client(CallbackAPIVersion.VERSION2, f"kanedge{self.session}")
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        if status_topic:
            client.will_set(status_topic, self._status(False), qos=1, retain=True)
        client.max_inflight_messages_set(2 * WINDOW)
        client.reconnect_delay_set(1, 8)
        client.on_connect, client.on_connect_fail = self._on_connect, self._on_failure
        client.on_disconnect, client.on_message = self._on_disconnect, self._on_message
        client.on_publish = lambda _c, _u, mid, *_: self._events.put(Acknowledged(mid))
        client.on_subscribe = lambda _c, _u, mid, *_: self._events.put(Subscribed(mid))
        client.connect_async(broker.host, broker.port, keepalive=20)
        client.loop_start()

    def _status(self, online: bool) -> bytes:
        return self._make_status(online=online, session=self.session).encoded()

    def _on_connect(self, _client: Any, _user: Any, _flags: Any, reason: Any, _extra: Any) -> None:
        self.session = secrets.token_hex(8)
        self.fault = f"the broker refused us: {reason}" if reason.is_failure else None
        self._events.put(None if reason.is_failure else Connected())

    def _on_failure(self, *_: Any) -> None:
        # paho calls this while it handles the error, and passes it no other way.
        self.fault = f"cannot reach the broker: {sys.exc_info()[1]}"
        self.wake()

    def _on_disconnect(self, *_: Any) -> None:
        self.fault = self.fault or "the broker closed the connection"
        self.wake()

    def _on_message(self, _client: Any, _user: Any, message: mqtt.MQTTMessage) -> None:
        with suppress(UnicodeDecodeError):
            if len(message.payload) <= MAX_PAYLOAD and self._events.qsize() < _MOST_WAITING:
                self._events.put(
                    Received(message.topic, bytes(message.payload), bool(message.retain))
                )
                return
        self.dropped += 1

    @property
    def up(self) -> bool:
        return self._client.is_connected() and not self.fault

    def wake(self) -> None:
        self._events.put(None)

    def events(self, seconds: float) -> list[Event]:
        """All that are waiting, or else the first within `seconds`."""
        found: list[Event] = []
        with suppress(queue.Empty):
            found.append(self._events.get(timeout=seconds))
            while len(found) < 2000:
                found.append(self._events.get_nowait())
        return found

    def subscribe(self, topics: list[str]) -> int | None:
        """Gives the `mid` of the `Subscribed` to come."""
        return self._client.subscribe([(topic, 1) for topic in topics])[1]

    def publish(self, topic: str, payload: bytes, qos: int = 1, retain: bool = False) -> int:
        return self._client.publish(topic, payload, qos, retain).mid

    def announce(self) -> int | None:
        """Gives the `mid` of the `Acknowledged` to come."""
        if not self._status_topic:
            return None
        return self.publish(self._status_topic, self._status(True), retain=True)

    def close(self) -> None:
        if self.up and self._status_topic:
            with suppress(RuntimeError):
                self._client.publish(
                    self._status_topic, self._status(False), 1, True
                ).wait_for_publish(2)
        self._client.disconnect()
        # Stopping waits out a connection attempt or a pause between two, which is not worth it.
        threading.Thread(target=self._client.loop_stop, daemon=True).start()
