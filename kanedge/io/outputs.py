"""The folder of `--out`. Nothing that is already there is ever overwritten."""

from collections import Counter
from pathlib import Path

from kanedge.errors import InputError
from kanedge.io.photos import OWN_MARK

MARK = f"{OWN_MARK} result"
_LONGEST_STEM = 200  # bytes, which leaves room for a number and an ending in 255


class OutputFolder:
    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file, and --out must be a folder")
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder
        self._repeats: Counter[str] = Counter()

    def create(self, stem: str, contents: dict[str, bytes]) -> dict[str, str]:
        """One new file per ending, under the first of STEM, STEM-2, ... that is free for all."""
        stem = stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
        while True:
            name = f"{stem}-{self._repeats[stem] + 1}" if self._repeats[stem] else stem
            made: list[Path] = []
            try:
                for ending, content in contents.items():
                    with (path := self.path / (name + ending)).open("xb") as file:
                        made.append(path)
                        file.write(content)
            except BaseException as error:
                for path in made:
                    path.unlink()
                if not isinstance(error, FileExistsError):
                    raise
                self._repeats[stem] += 1
            else:
                return dict(zip(contents, map(str, made), strict=True))
