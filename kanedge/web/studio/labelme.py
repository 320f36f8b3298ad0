"""Photos and their masks as a folder that LabelMe opens and kanedge trains on."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any

from PIL import Image

from kanedge.arrays import Mask
from kanedge.data.layout import split_mentioned
from kanedge.io import tiff
from kanedge.io.photos import PHOTO_SUFFIXES, decode, open_image
from kanedge.web.studio.polygons import polygons

_SPECK_PX, _SPECK_NETWORK_PX = 10, 4
_SPLIT_WORD = re.compile(r"test(ing)?|val(id(ation)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Labelled:
    name: str
    content: bytes
    """The photo's file."""
    mask: Mask
    coarseness: float = 1
    """How many of the mask's pixels the network saw as one."""


def shapes(mask: Mask, classes: Sequence[str], coarseness: float = 1) -> list[dict[str, Any]]:
    return [
        {
            "label": classes[index] if index else "_background_",
            "points": corners.tolist(),
            "group_id": None,
            "description": "",
            "shape_type": "polygon",
            "flags": {},
        }
        for index, corners in polygons(mask, max(_SPECK_PX, _SPECK_NETWORK_PX * coarseness))
    ]


def _openable(content: bytes, bit_depth: int | None) -> tuple[bytes, str, bool]:
    """The photo as it came, if LabelMe can open that. With its format, and whether it changed."""
    with open_image(content) as image:
        if image.format not in ("HEIF", "AVIF") and not tiff.is_unusual(image):
            return content, str(image.format).lower(), False
        kind = "png" if "TIFF" in str(image.format) else "jpeg"
        upright = Image.fromarray(decode(image, content, bit_depth=bit_depth).rgb)
    upright.save(file := io.BytesIO(), kind, quality=95, subsampling=0, compress_level=1)
    return file.getvalue(), kind, True


def _folders(name: str) -> list[str]:
    return re.split(r"[/\\]", name)[:-1]


def has_own_splits(names: Iterable[str]) -> bool:
    return any(split_mentioned(folder) == "train" for name in names for folder in _folders(name))


def _safe_path(name: str, kind: str, converted: bool, splits: bool) -> PurePosixPath:
    """Inside the folder that it is unpacked to, on any system, and with a photo's ending."""
    # Training would hold out a folder named test or val.
    folders = (
        _SPLIT_WORD.sub("batch", folder) if split_mentioned(folder) and not splits else folder
        for folder in _folders(name)
    )
    parts = *folders, re.split(r"[/\\]", name)[-1]
    path = PurePosixPath(*(re.sub(r'[\x00-\x1f<>:"|?*]', "_", p).strip(". ") for p in parts))
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return path.with_suffix(f".{kind}") if converted else path
    return path.parent / f"{path.name or 'photo'}.{kind}"


def write_archive(
    file: IO[bytes],
    photos: Iterable[Labelled],
    classes: Sequence[str],
    splits: bool = False,
    bit_depth: int | None = None,
) -> None:
    """Each photo beside its JSON. `splits` says that folders such as test are meant as such."""
    taken: dict[str, int] = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("classes.txt", "".join(f"{name}\n" for name in classes))
        for photo in photos:
            content, kind, converted = _openable(photo.content, bit_depth)
            path, mask = _safe_path(photo.name, kind, converted, splits), photo.mask
            wanted = stem = str(path.with_suffix(""))
            while stem.casefold() in taken:
                taken[wanted.casefold()] += 1
                stem = f"{wanted}-{taken[wanted.casefold()]}"
            taken[stem.casefold()] = 1
            labels = {
                "version": "5.5.0",
                "flags": {},
                "shapes": shapes(mask, classes, photo.coarseness),
                "imagePath": PurePosixPath(stem).name + path.suffix,
                "imageData": None,
                "imageHeight": mask.shape[0],
                "imageWidth": mask.shape[1],
            }
            archive.writestr(stem + path.suffix, content, zipfile.ZIP_STORED)
            archive.writestr(f"{stem}.json", json.dumps(labels))
