"""Finding the images that a list or a table names, by paths that may be another machine's."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from kanedge.data.layout import split_named
from kanedge.data.listing import Listing
from kanedge.io.photos import PHOTO_SUFFIXES
from kanedge.io.text_files import Row, folded

_Key = tuple[str, ...]
_ROWS_TRIED = 200


def _folded(path: Path) -> _Key:
    return Path(folded(os.path.normpath(path))).parts


def _as_number(tail: _Key) -> _Key:
    """A spreadsheet turns 007 into 7 or 7.0."""
    return *tail[:-1], re.sub(r"^0*(\d+)(\.0)?$", r"/\1", tail[-1])


def has_photo_ending(written: str) -> bool:
    return os.path.splitext(written)[1].lower() in PHOTO_SUFFIXES


class ImageIndex:
    def __init__(self, listing: Listing, labelled: Iterable[Path]) -> None:
        self._listing, self.labelled = listing, set(labelled)
        self._below: dict[_Key, set[Path]] = defaultdict(set)
        self._ending: dict[_Key, set[Path]] = defaultdict(set)
        top = listing.folder.resolve()
        for path in self.labelled | {path for path in listing.photos if not listing.is_label(path)}:
            whole = top / os.path.relpath(path, listing.folder)
            parts, tail = _folded(whole), self._tail(whole)
            for count in range(len(top.parts), len(parts) + 1):
                self._below[parts[:count]].add(path)
            # A picture may lie within a.json, and a volume is a.nii.gz.
            bare = *tail[:-1], folded(path.stem).removesuffix(".nii")
            for way in {tail, bare, _as_number(bare)}:
                for start in range(len(way)):
                    self._ending[way[start:]].add(path)

    def _tail(self, path: Path | PureWindowsPath) -> _Key:
        stem = path.stem if has_photo_ending(path.name) else path.name
        return *self._listing.plain(path.parts[:-1]), folded(stem)

    def below(self, place: Path) -> set[Path]:
        return self._below.get(_folded(place), set())

    def named(self, written: str, home: Path) -> tuple[int, set[Path]]:
        """The images whose paths end most like this one, and in how many parts they agree.

        `home` is the folder of the file that names them, resolved.
        """
        path = PureWindowsPath(written)
        tail = self._tail(path)
        if has_photo_ending(written) and (exact := self.below(home / path.as_posix())):
            return len(self._tail(home)) + len(tail), exact
        split = split_named(tail[-2]) if len(tail) > 1 else None
        for way in (tail,) if has_photo_ending(written) else (tail, _as_number(tail)):
            for start in range(len(way)):
                if images := self._ending.get(way[start:]):
                    own = self._listing.split_of
                    return len(way) - start, {
                        image for image in images if not split or own(image) in (split, None)
                    }
        return 0, set()

    def column(self, rows: list[Row], home: Path) -> int:
        """The one that names most images. Of equals, one of file names, or else the first."""

        def score(column: int) -> tuple[int, int]:
            cells = {cells[column] for _, cells in rows[:: len(rows) // _ROWS_TRIED + 1]}
            known = [cell for cell in cells if self.named(cell, home)[1]]
            return sum(map(has_photo_ending, known)), len(known)

        return max(range(len(rows[0][1])), key=score) if rows else 0


def is_heading(cell: str) -> bool:
    """Whether a leading cell that matches no image is a heading, and not a mistyped name."""
    return not has_photo_ending(cell) and not re.fullmatch(r"\S*\d\S*", cell)
