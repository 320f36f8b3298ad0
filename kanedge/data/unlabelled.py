"""A folder's photos, for the jobs that need no labels."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from kanedge.arrays import Size
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.photos import Photo, decode, is_marked, open_image
from kanedge.progress import say


def photos_to_learn_from(folder: Path) -> list[Path]:
    """Without masks. Nor val and test, which are kept for scoring, unless there is nothing else."""
    listing = Listing(folder)
    photos = [path for path in listing.photos if not listing.is_label(path)]
    return [path for path in photos if listing.split_of(path) in ("train", None)] or photos


def read_each(paths: Iterable[Path], at_least: Size | None) -> Iterator[tuple[Path, Photo | None]]:
    """Passes over our own output. A file that cannot be used is named, and gives None."""
    for path in paths:
        try:
            with open_image(path) as image:
                if is_marked(image):
                    continue
                photo = decode(image, path, at_least)
            refuse_doubt(photo, path)
        except InputError as error:
            say(f"Left out: {error}")
            yield path, None
        else:
            yield path, photo


def refuse_doubt(photo: Photo, path: Path) -> None:
    if photo.doubt:
        raise InputError(f"{path}: 16 bits that do not fill their range. Scale it to 8 or 16 bits.")
