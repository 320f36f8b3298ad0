"""Topic names, in which users' text stays text."""

import hashlib
import socket
import uuid
from pathlib import Path
from urllib.parse import quote

from kanedge.errors import InputError

DEFAULT_PREFIX = "kanedge"


def checked_prefix(prefix: str) -> str:
    levels = (prefix := prefix.strip()).split("/")
    if not all(levels) or not prefix.isprintable() or set(prefix) & set("#+$") or len(prefix) > 200:
        raise InputError(f"'{prefix}' cannot start a topic. Use words and slashes, as in a/b.")
    return prefix


def robot_topic(prefix: str, robot: str, leaf: str) -> str:
    return f"{prefix}/{quote(robot, safe='')}/{leaf}"


def robot_name(given: str = "") -> str:
    """By default the host's name and a digest of its hardware, which a clone does not share."""
    if given := given.strip():
        if len(given) > 128 or not given.isprintable():
            raise InputError("a robot's name takes up to 128 printable characters")
        return given
    cards = [card.parent for card in Path("/sys/class/net").glob("*/device")]
    # Built-in cards first, so that plugging in a USB modem does not rename the robot.
    cards.sort(key=lambda card: ("usb" in str(card.resolve()), card.name))
    hardware = (cards[0] / "address").read_text() if cards else str(uuid.getnode())
    return f"{socket.gethostname()}-{hashlib.sha256(hardware.encode()).hexdigest()[:8]}"
