"""A frame with its outlines, calipers and figures, as it is filed for people to look at."""

import textwrap

import cv2
import numpy as np

from kanedge.arrays import Rgb
from kanedge.cart.wording import DATUMS, ORIGINS, caution
from kanedge.metrics.lengths import Measures
from kanedge.tasks.images.overlay import TARGET_COLOURS
from kanedge.tasks.prompted.examination import Examination

_OUTLINE, _CALIPER = TARGET_COLOURS[:2]
_TEXT = (235, 235, 235)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_LEAST_WIDTH = 480  # pixels, for the text


def _figures(number: int, found: Measures) -> list[str]:
    unit, digits = found.unit, int(found.unit == "mm")
    area = f"area {found.area:.{digits}f} {'mm2' if unit == 'mm' else 'px'}"
    if found.area_interval:
        area += " (90% interval {:.{n}f} to {:.{n}f})".format(*found.area_interval, n=digits)
    return [
        f"{number}: {found.longest:.{digits}f} x {found.perpendicular:.{digits}f} {unit}, "
        f"{found.depth:.{digits}f} {unit} below {DATUMS[found.depth_from]}",
        f"    {area}" + ("" if unit == "mm" else ", no scale"),
    ]


def _banner(lines: list[tuple[str, tuple[int, int, int]]], width: int, zoom: float) -> Rgb:
    rows = [
        (row, colour)
        for text, colour in lines
        for row in textwrap.wrap(text, int(width / zoom / 9.2))
    ]
    banner = np.zeros((round((20 * len(rows) + 10) * zoom), width, 3), np.uint8)
    for index, (row, colour) in enumerate(rows, 1):
        at = round(8 * zoom), round(20 * index * zoom)
        cv2.putText(banner, row, at, _FONT, 0.48 * zoom, colour, round(zoom), cv2.LINE_AA)
    return banner


def annotated(rgb: Rgb, examination: Examination, site: str, verified: bool = True) -> Rgb:
    """The text goes below the frame, so that it hides nothing and pixels keep their places."""
    picture = np.pad(rgb, ((0, 0), (0, max(0, _LEAST_WIDTH - rgb.shape[1])), (0, 0)))
    zoom = max(1.0, picture.shape[1] / 700)
    pen = round(zoom)
    lines = [] if verified else [("UNVERIFIED: no person has checked this result", _CALIPER)]
    lines += [(site, _TEXT)] if site else []
    for number, lesion in enumerate(examination.lesions, 1):
        outlines = cv2.findContours(
            lesion.mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE
        )[0]
        cv2.drawContours(picture, outlines, -1, _OUTLINE, pen, cv2.LINE_AA)
        for ends in (lesion.measures.longest_ends, lesion.measures.perpendicular_ends):
            start, end = np.floor(ends).astype(int).tolist()
            cv2.line(picture, start, end, _CALIPER, 1, cv2.LINE_AA)
            for point in (start, end):
                cv2.drawMarker(picture, point, _CALIPER, cv2.MARKER_CROSS, 9 * pen, pen)
        at = lesion.box[0], max(lesion.box[1] - 4, 14 * pen)
        cv2.putText(picture, str(number), at, _FONT, 0.55 * zoom, _CALIPER, pen, cv2.LINE_AA)
        lines += [(text, _TEXT) for text in _figures(number, lesion.measures)]
    lines += [(caution(mark), _CALIPER) for mark in examination.marks]
    lines.append((f"Box: {ORIGINS[examination.origin]}", _TEXT))
    lines.append(("kanedge is not a certified medical device", _TEXT))
    return np.vstack([picture, _banner(lines, picture.shape[1], zoom)])
