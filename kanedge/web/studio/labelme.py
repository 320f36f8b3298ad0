"""Masks as LabelMe's shapes, which LabelMe draws back to the very same pixels."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO, Any

import cv2
import numpy as np

from kanedge.arrays import Array, Mask
from kanedge.io.photos import PHOTO_SUFFIXES, open_image
from kanedge.io.resize import part


def _runs(mask: Mask) -> tuple[Array, Array]:
    """Where each row's stretches of one class start, in the flat mask, and their x0, y0, x1, y1."""
    changes = np.ones(mask.shape, bool)
    np.not_equal(mask[:, 1:], mask[:, :-1], out=changes[:, 1:])
    starts = np.flatnonzero(changes)
    y, x = np.divmod(starts, mask.shape[1])
    return starts, np.stack([x, y, x + np.diff(starts, append=mask.size), y + 1], 1)


def _outlines(mask: Mask) -> Iterator[tuple[int, Array]]:
    """Pixels join by their sides alone, so that two classes' pieces can nest but not cross."""
    left, top, width, height = cv2.boundingRect(mask)
    mask = np.ascontiguousarray(part(mask, (left, top, left + width, top + height)))
    starts, runs = _runs(mask)
    classes = mask.take(starts)
    for index in np.unique(classes).tolist():
        count, labels = cv2.connectedComponents((mask == index).view(np.uint8), connectivity=4)
        # Boxes come from the runs: OpenCV's own statistics take several times the rest.
        owners, own = labels.take(starts[classes == index]), runs[classes == index]
        low, high = np.full((count, 2), mask.size), np.zeros((count, 2), int)
        np.minimum.at(low, owners, own[:, :2])
        np.maximum.at(high, owners, own[:, 2:])
        for label, (x0, y0, x1, y1) in enumerate(np.hstack([low, high])[1:].tolist(), 1):
            if index or (x0 and y0 and x1 < width and y1 < height):  # Or it is in no hole.
                piece = (labels[y0:y1, x0:x1] == label).view(np.uint8)
                found = cv2.findContours(
                    piece, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left + x0, top + y0)
                )
                yield index, found[0][0][:, 0]


def shapes(mask: Mask, classes: Sequence[str]) -> list[dict[str, Any]]:
    """Outermost first, since LabelMe paints in order. A hole is a shape of the background."""
    painted, found = np.zeros(mask.shape, np.uint8), []
    for index, line in sorted(_outlines(mask), key=lambda piece: -cv2.contourArea(piece[1])):
        if painted[line[0, 1], line[0, 0]] == index:
            continue
        cv2.drawContours(painted, [line], 0, (index,), cv2.FILLED)
        thin = len(line) < 3  # A dot or a straight line, which is no polygon to LabelMe.
        found.append(
            {
                "label": classes[index] if index else "_background_",
                "points": (np.sort(line, 0)[[0, -1]] if thin else line).tolist(),
                "group_id": None,
                "description": "",
                "shape_type": "rectangle" if thin else "polygon",
                "flags": {},
            }
        )
    return found


def _safe_path(name: str, content: bytes) -> PurePosixPath:
    """Inside the folder that it is unpacked to, on any system, and with a photo's ending."""
    parts = (re.sub(r'[\x00-\x1f<>:"|?*]', "_", p).strip(". ") for p in re.split(r"[/\\]", name))
    path = PurePosixPath(*filter(None, parts))
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return path
    with open_image(content) as image:
        return path.parent / f"{path.name or 'photo'}.{str(image.format).lower()}"


def write_archive(
    file: IO[bytes], photos: Iterable[tuple[str, bytes, Mask]], classes: Sequence[str]
) -> None:
    """From (name, the photo's file, its mask): each photo as it came, beside its JSON."""
    taken: dict[str, int] = {}
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("classes.txt", "".join(f"{name}\n" for name in classes))
        for name, content, mask in photos:
            path = _safe_path(name, content)
            wanted = stem = str(path.with_suffix(""))
            while stem.casefold() in taken:
                taken[wanted.casefold()] += 1
                stem = f"{wanted}-{taken[wanted.casefold()]}"
            taken[stem.casefold()] = 1
            labels = {
                "version": "5.5.0",
                "flags": {},
                "shapes": shapes(mask, classes),
                "imagePath": PurePosixPath(stem).name + path.suffix,
                "imageData": None,
                "imageHeight": mask.shape[0],
                "imageWidth": mask.shape[1],
            }
            archive.writestr(stem + path.suffix, content, zipfile.ZIP_STORED)
            archive.writestr(f"{stem}.json", json.dumps(labels))
