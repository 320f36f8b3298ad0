"""What `kanedge deploy` and `fetch` do with one robot. Each gives a line for the user."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from kanedge.errors import CheckFailed
from kanedge.files import write_whole
from kanedge.fleet.rollout.archive import Archive
from kanedge.fleet.rollout.operator import Operator

_PIECE = 64_000  # bytes, which a slow radio carries well within a keep-alive
_MOST_SETBACKS = 3


def deploy(operator: Operator, archive: Archive, robot: str) -> str:
    bundle = {"digest": archive.digest, "name": archive.name}
    reply, setbacks = operator.ask(robot, action="upload", **bundle), 0
    while not reply.model and (offset := reply.received) < len(archive.content):
        piece = archive.content[offset : offset + _PIECE]
        reply = operator.ask(robot, action="upload", offset=offset, data=piece, **bundle)
        if (setbacks := setbacks + (reply.received <= offset)) > _MOST_SETBACKS:
            raise CheckFailed("the upload keeps starting again. Is someone else deploying to it?")
    if reply.model:
        return f"already runs {reply.model}"
    return f"runs {operator.ask(robot, action='activate', **bundle).model}"


def roll_back(operator: Operator, robot: str) -> str:
    return f"runs {operator.ask(robot, action='rollback').model}"


def save_frames(names: Iterable[str], read: Callable[[str], bytes], out: Path) -> str:
    """As plain photos. Those that `out` has already are not read again."""
    new = old = 0
    for name in names:
        path = out / (re.sub(r"[^\w-]", "_", name, flags=re.ASCII) + ".jpg")
        if path.exists():
            old += 1
        elif jpeg := read(name):
            write_whole(path, jpeg)
            new += 1
    return f"{new} new frames in {out}" + (f", and {old} that were there" if old else "")


def fetch(operator: Operator, out: Path, robot: str) -> str:
    names = operator.ask(robot, action="list").frames
    return save_frames(names, lambda n: operator.ask(robot, action="fetch", name=n).jpeg, out)
