"""ROS passes over a setting that it does not know, so a slip of the keys would go unnoticed.

The launch file imports this under the system's Python, which may not have kanedge.
"""

from collections.abc import Collection
from difflib import get_close_matches

_NO_SLIPS = ("mode", "robot_ip", "resource")
"""Near ours, but words of their own, which a robot's other nodes often take."""


def misspelling(given: Collection[str], known: Collection[str]) -> str | None:
    """Other names may be meant for other nodes, so only one near a missing name of ours counts."""
    missing = [name for name in known if name not in given]
    for name in given:
        plain = name.lower().replace("-", "_")
        if name not in (*known, *_NO_SLIPS) and (
            near := get_close_matches(plain, missing, 1, cutoff=0.85)
        ):
            return f"there is no setting {name}. Write {near[0]}, or give both if both are meant."
    return None
