"""The files below a folder, listed once for all readers, and which of them go together."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from pathlib import Path, PureWindowsPath

from kanedge.data.layout import (
    mask_stem,
    plain_folders,
    role_named,
    sibling_splits,
    split_mentioned,
    split_named,
)
from kanedge.data.masks import looks_like_mask
from kanedge.errors import InputError
from kanedge.files import list_files
from kanedge.io.photos import PHOTO_SUFFIXES
from kanedge.io.text_files import folded

_LABEL_SUFFIXES = {".json", ".txt", ".yaml", ".yml", ".csv", ".tsv", ".xml"}
FOREIGN_SUFFIXES = (".gif", ".jp2", ".jxl")
"""Of pictures that we cannot read."""
_PHONES_OWN = (".heic", ".heif", ".hif", ".avif")
_ALSO_PEOPLE = ("ann", "gt")
_Key = tuple[str, ...]


@dataclass(frozen=True)
class _Folder:
    place: _Key
    split: str | None
    of_labels: bool


class Listing:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        self.folder = folder
        self.files = list_files(folder, {*PHOTO_SUFFIXES, *_LABEL_SUFFIXES, *FOREIGN_SUFFIXES})
        self.originals = self._converted()
        """Few labelling tools open HEIC or AVIF, so the copy beside one has the label."""
        skipped = set(self.originals)
        self.photos = [path for path in self.ending(*PHOTO_SUFFIXES) if path not in skipped]
        self._siblings: dict[_Key, set[str]] = defaultdict(set)
        for parents in set(map(self._parents, self.files)):
            for depth, name in enumerate(parents):
                self._siblings[parents[:depth]].add(name)
        self._splits = {above: sibling_splits(names) for above, names in self._siblings.items()}
        self._people = self._find_people()
        self._about = cache(self._describe)

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def _converted(self) -> list[Path]:
        def bare(path: Path) -> str:
            return folded(os.path.splitext(path)[0])

        originals = {bare(path): path for path in self.ending(*_PHONES_OWN)}
        twins = (path for path in self.ending(".jpg", ".jpeg", ".png") if bare(path) in originals)
        copies = {bare(p) for p in twins if p.suffix.lower() != ".png" or not looks_like_mask(p)}
        return [path for name, path in originals.items() if name in copies]

    def _parents(self, path: Path) -> _Key:
        depth = len(self.folder.parts)
        inside = path.parts[:depth] == self.folder.parts and ".." not in path.parts[depth:]
        return path.parts[depth:-1] if inside else ()

    def _find_people(self) -> set[str]:
        """Folders such as ann/ that are people's names: photos, with no images/ beside them."""
        firsts: dict[_Key, Path] = {}
        for path in self.photos:
            parents = self._parents(path)
            for depth, name in enumerate(parents):
                if name.casefold() in _ALSO_PEOPLE and not mask_stem(path):
                    firsts.setdefault(parents[: depth + 1], path)
        return {
            folder[-1].casefold()
            for folder, path in firsts.items()
            if "image" not in map(role_named, self._siblings[folder[:-1]])
            and not looks_like_mask(path)
        }

    def plain(self, folders: Iterable[str]) -> _Key:
        return plain_folders(folders, self._people)

    def _describe(self, parents: _Key) -> _Folder:
        splits = {
            split_named(name) or self._splits.get(parents[:depth], {}).get(name)
            for depth, name in enumerate(parents)
        }
        split = next((split for split in ("test", "val", "train") if split in splits), None)
        roles = (role_named(name) for name in parents if name.casefold() not in self._people)
        return _Folder(self.plain(parents), split, "label" in roles)

    def split_of(self, path: Path) -> str | None:
        """By the folders on the way to it. Test comes before val, and val before train."""
        return self._about(self._parents(path)).split

    def split_of_labels(self, path: Path) -> str | None:
        """Of a file that labels many images, whose name may say: instances_val.json."""
        return self.split_of(path) or split_mentioned(path.stem)

    def place(self, path: Path) -> _Key:
        """Its folders, without those such as images/ and masks/, so that a pair's are equal."""
        return self._about(self._parents(path)).place

    def is_label(self, path: Path) -> bool:
        """Whether its name, or a folder on the way to it, marks it as one."""
        return self._about(self._parents(path)).of_labels or bool(mask_stem(path))

    @cached_property
    def _by_stem(self) -> dict[tuple[_Key, str], list[Path]]:
        index = defaultdict(list)
        for path in self.photos:
            index[self.place(path), folded(path.stem)].append(path)
        return index

    @cached_property
    def _by_tail(self) -> dict[_Key, list[Path]]:
        index = defaultdict(list)
        for path in self.photos:
            parts = tuple(map(folded, path.parts))
            for start in range(len(parts)):
                index[parts[start:]].append(path)
        return index

    @cached_property
    def _by_bare_name(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = defaultdict(list)
        for (_, stem), paths in self._by_stem.items():
            index[stem] += paths
        return index

    def images_for(self, label: Path) -> list[Path]:
        """The images of a.txt or a.jpg.txt: beside it, or else in a sibling folder."""
        place, stem = self.place(label), folded(label.stem)
        found = self._by_stem.get((place, stem)) or [
            path
            for path in self._by_stem.get((place, os.path.splitext(stem)[0]), [])
            if folded(path.name) == stem
        ]
        beside = [path for path in found if path.parent == label.parent]
        return beside or [path for path in found if not self.is_label(path)]

    def locate(self, written: str, label: Path, split: str | None = None) -> Path:
        """The image that a label file names, by a path that may be another machine's."""
        wanted = PureWindowsPath(written)
        if not wanted.anchor and wanted.suffix.lower() in PHOTO_SUFFIXES:
            direct = Path(os.path.normpath(label.parent.joinpath(*wanted.parts)))
            if os.path.isfile(direct):
                return direct
        parts = tuple(map(folded, wanted.parts))
        choices = [self._by_tail.get(parts[start:], []) for start in range(len(parts))]
        near = self._by_stem.get((self.place(label), folded(wanted.stem)))
        if near and len(parts) == 1:
            choices = [[path for path in near if folded(path.name) == parts[0]]]
        if wanted.suffix.lower() not in PHOTO_SUFFIXES:  # As CVAT names a video's frames.
            choices.append(self._by_bare_name.get(parts[-1] if parts else "", []))
        for labelled, paths in product((False, True), choices):
            paths = [path for path in paths if self.is_label(path) == labelled]
            best = [path for path in paths if self.split_of(path) == split] or [
                path for path in paths if not (split and self.split_of(path))
            ]
            best = [path for path in best if path.is_relative_to(label.parent)] or best
            if len(best) > 1:
                raise InputError(f"{label} names {written}, which may be {best[0]} or {best[1]}")
            if best:
                return best[0]
        raise InputError(f"no image for {label}, which names {written}")

    @cached_property
    def _sidecars(self) -> list[dict[str, list[Path]]]:
        real = self.folder.resolve()
        tops = [self.folder, *([real.parent] if split_named(real.name) else [])]
        places = [*(sorted(top.iterdir()) for top in tops), self.ending(*_LABEL_SUFFIXES)]
        levels: list[dict[str, list[Path]]] = [defaultdict(list) for _ in places]
        for paths, named in zip(places, levels, strict=True):
            for path in paths:
                # Notepad adds its own ending to classes.txt, and Windows hides it.
                doubled = path.suffix.lower() == ".txt" and "." in path.stem
                named[folded(path.stem if doubled else path.name)].append(path)
        return levels

    def find_sidecar(self, *names: str, deep: bool = True) -> Path | None:
        """A file about the whole set: in its folder, above a split's folder, or further down."""
        for level in self._sidecars[: None if deep else -1]:
            for first, *others in (level[name] for name in names if name in level):
                for other in others:
                    if other.read_bytes().split() != first.read_bytes().split():
                        raise InputError(
                            f"{first} and {other} differ. Keep one, or give each set's folder "
                            "on its own."
                        )
                return first
        return None
