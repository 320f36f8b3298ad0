"""The files of a folder that a run does not use, so that none is left out in silence."""

from collections import defaultdict
from pathlib import Path

from kanedge.files import walk

OTHER_KIND = "not of a kind that this model takes"
OWN_RESULT = "made by kanedge"
_HIDDEN = "hidden"
_EXAMPLES = 3


def _ending(path: Path) -> str:
    return "*" + (path.suffix if len(path.suffix) <= 5 else "")


class PassedOver:
    def __init__(self) -> None:
        self._paths: defaultdict[str, list[Path]] = defaultdict(list)

    def add(self, path: Path, why: str) -> None:
        """`why` follows a count, as in "3 hidden"."""
        self._paths[why].append(path)

    def files_in(self, folder: Path) -> list[Path]:
        """The visible files below `folder`. What is hidden is noted."""
        files, hidden = walk(folder)
        for path in hidden:
            self.add(path, _HIDDEN)
        return files

    def summary(self, names: bool = True) -> str | None:
        """Without `names` where they may be patients', it gives only their endings."""
        parts, total = [], 0
        for why, paths in self._paths.items():
            kinds = sorted({repr(path.name if names else _ending(path)) for path in paths})
            shown = ", ".join(kinds[:_EXAMPLES]) + ", ..." * (len(kinds) > _EXAMPLES)
            parts.append(f"{len(paths)} {why} ({shown})")
            total += len(paths)
        return f"Passed over {total} file{'s' * (total > 1)}: {'; '.join(parts)}" if total else None
