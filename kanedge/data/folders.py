"""Folders of photos with no masks, where the folder is all that is known of a photo."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from kanedge.errors import InputError


@dataclass(frozen=True)
class PhotoFolder:
    path: Path
    label: str
    """A field of `PhotoFolders`."""
    photos: list[Path]


@dataclass(frozen=True)
class PhotoFolders:
    healthy: Sequence[Path] = ()
    """No photo holds a lesion."""
    diseased: Sequence[Path] = ()
    """Each holds a lesion somewhere."""
    background: Sequence[Path] = ()
    """None holds anything to measure."""
    unlabelled: Sequence[Path] = ()

    def __iter__(self) -> Iterator[tuple[str, Path]]:
        return ((kind.name, path) for kind in fields(self) for path in getattr(self, kind.name))

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def listed(self, split: str) -> list[PhotoFolder]:
        """Each folder's photos, without masks: those of this split, if it has such a split."""
        from kanedge.data.listing import Listing  # `run` has no use for the label formats.

        found, labels = [], dict[Path, str]()
        for label, path in self:
            listing = Listing(path)
            photos = [photo for photo in listing.photos if not listing.is_label(photo)]
            if not (photos := [p for p in photos if listing.split_of(p) == split] or photos):
                raise InputError(f"--{label} {path}: no images found")
            for photo in photos:
                if (other := labels.setdefault(photo.resolve(), label)) != label:
                    raise InputError(f"{photo} is given both as --{other} and as --{label}")
            found.append(PhotoFolder(path, label, photos))
        return found
