"""What an ultrasound header says of scale and anatomy."""

import math
from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from kanedge.io.dicom.organs import may_be_another_organ, names_breast
from kanedge.metrics.scale import Region, Scale

CENTIMETRES = 3
_MOST_REGIONS = 64
_FINEST_MM, _COARSEST_MM = 0.001, 5  # A pixel of 1 cm is a converter's stand-in for no scale.
_BREAST_CODES = {"76752008", "73056007", "80248007", "T-04000", "T-04020", "T-04030"}


def _scale(item: Dataset) -> Scale | None:
    units = item.get("PhysicalUnitsXDirection"), item.get("PhysicalUnitsYDirection")
    across, down = (10 * (item.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
    plausible = all(_FINEST_MM < abs(side) < _COARSEST_MM for side in (across, down))
    if units != (CENTIMETRES, CENTIMETRES) or not plausible:
        return None
    surface, reference = None, item.get("ReferencePixelY0")
    if reference is not None and down > 0:
        # The reference pixel counts from the region's corner, and may itself lie at a depth.
        depth = 10 * (item.get("ReferencePixelPhysicalValueY") or 0)
        surface = item.RegionLocationMinY0 + reference - depth / down
    known = surface is not None and math.isfinite(surface)
    return Scale((abs(across), abs(down)), surface if known else None)


def regions(header: Dataset) -> tuple[Region, ...]:
    """None at all where one does not fit the image, which must then have been resized or cut."""
    items, found = header.get("SequenceOfUltrasoundRegions") or [], []
    if len(items) > _MOST_REGIONS:
        return ()
    for item in items:
        corners = [item.get(f"RegionLocation{c}") for c in ("MinX0", "MinY0", "MaxX1", "MaxY1")]
        if not all(isinstance(corner, int) for corner in corners):
            return ()
        x0, y0, x1, y1 = corners
        # The far corner is the last pixel, but scanners also write the one after it.
        if not (x0 <= x1 <= header.Columns and y0 <= y1 <= header.Rows):
            return ()
        if item.get("PhysicalUnitsXDirection") or item.get("PhysicalUnitsYDirection"):
            box = x0, y0, min(x1 + 1, header.Columns), min(y1 + 1, header.Rows)
            found.append(Region(box, _scale(item)))
    return tuple(found)


def other_anatomy(header: Dataset, breast_words: Sequence[str] = ()) -> bool:
    """Whether the image has a tag that may mean anything but an ultrasound scan of a breast."""
    if header.get("Modality") != "US":
        return True
    parts = [str(header.get("BodyPartExamined") or "")] + [
        "BREAST" if code.get("CodeValue") in _BREAST_CODES else str(code.get("CodeMeaning") or "?")
        for code in header.get("AnatomicRegionSequence") or []
    ]
    if any(parts):
        return not all(names_breast(part, breast_words) for part in parts if part)
    # From the most particular: a study of breast and thyroid has a series for each.
    keywords = "SeriesDescription", "ProtocolName", "StudyDescription"
    kind = np.atleast_1d(header.get("ImageType") or "")[2:3]  # Its other values name no organ.
    texts = [*kind, *(header.get(keyword) or "" for keyword in keywords)]
    return may_be_another_organ(map(str, texts), breast_words)
