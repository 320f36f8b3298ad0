"""What an ultrasound header says of scale, anatomy and side."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset

from kanedge.io.dicom.organs import Anatomy, named_anatomy, names_breast
from kanedge.metrics.scale import Region, Scale

CENTIMETRES = 3
_MOST_REGIONS = 64
_FINEST_MM, _COARSEST_MM = 0.001, 5  # A pixel of 1 cm is a converter's stand-in for no scale.
_BREAST_CODES = {"76752008", "73056007", "80248007", "T-04000", "T-04020", "T-04030"}
_SIDE_CODES = {
    **dict.fromkeys(("7771000", "G-A101", "80248007", "T-04030"), "L"),
    **dict.fromkeys(("24028007", "G-A100", "73056007", "T-04020"), "R"),
}
_PRESETS = "SeriesDescription ProtocolName AcquisitionProtocolName"
_PROCEDURES = (
    "StudyDescription PerformedProcedureStepDescription PerformedProcedureTypeDescription"
    " RequestedProcedureDescription ScheduledProcedureStepDescription"
)
_CODES = (
    "ProcedureCodeSequence PerformedProtocolCodeSequence RequestedProcedureCodeSequence"
    " ScheduledProtocolCodeSequence"
)
_ORDERS = "RequestAttributesSequence ScheduledProcedureStepSequence"
_REMARKS = (
    "ImageComments ViewName StageName AcquisitionComments StudyComments ReasonForStudy"
    " CommentsOnThePerformedProcedureStep CommentsOnTheScheduledProcedureStep"
    " ReasonForTheRequestedProcedure RequestedProcedureComments"
)
_MOST_STRETCH = 4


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


def _texts(header: Dataset, keywords: str) -> list[str]:
    return [str(value) for keyword in keywords.split() if (value := header.get(keyword))]


def _items(header: Dataset, keywords: str) -> list[Dataset]:
    return [item for keyword in keywords.split() for item in header.get(keyword) or []]


def _procedures(header: Dataset) -> Iterator[str]:
    yield from _texts(header, _PROCEDURES)
    for code in _items(header, _CODES):
        yield from _texts(code, "CodeMeaning")
    for order in _items(header, _ORDERS):
        yield from _procedures(order)


def descriptions(header: Dataset) -> list[str]:
    """All that an image or a worklist entry says of its procedure, the most particular first."""
    return [*_texts(header, _PRESETS), *_procedures(header)]


def remarks(header: Dataset) -> list[str]:
    """Free comments and reasons, of an image or a worklist entry."""
    return [text for one in (header, *_items(header, _ORDERS)) for text in _texts(one, _REMARKS)]


def _coded_part(code: Dataset) -> str:
    if code.get("CodeValue") in _BREAST_CODES:
        return "BREAST"
    return str(code.get("CodeMeaning") or "?")


def anatomy(header: Dataset, breast_words: Sequence[str] = ()) -> Anatomy:
    """`other` if any tag may mean anything but an ultrasound scan of a breast."""
    parts = _texts(header, "BodyPartExamined")
    parts += map(_coded_part, _items(header, "AnatomicRegionSequence"))
    if header.get("Modality") != "US" or not all(names_breast(p, breast_words) for p in parts):
        return "other"
    parts += map(_coded_part, _items(header, "PrimaryAnatomicStructureSequence"))
    kind = np.atleast_1d(header.get("ImageType") or "")[2:3]  # Its other values name no organ.
    presets, exam = [*map(str, kind), *_texts(header, _PRESETS)], [*parts, *_procedures(header)]
    # A breast preset is used on any small part, so it cannot vouch for an exam of an unknown name.
    if named_anatomy(exam, breast_words, remarks(header)) == "other":
        return "other"
    return named_anatomy([*exam, *presets], breast_words)


def laterality(header: Dataset) -> str:
    """L or R, or empty where the tags give neither or both. Free text is not trusted for it."""
    codes = _items(header, "AnatomicRegionSequence PrimaryAnatomicStructureSequence")
    modifiers = "AnatomicRegionModifierSequence PrimaryAnatomicStructureModifierSequence"
    codes += [modifier for code in codes for modifier in _items(code, modifiers)]
    sides = {_SIDE_CODES.get(str(code.get("CodeValue")), "") for code in codes} - {""}
    sides |= {text.upper() for text in _texts(header, "Laterality ImageLaterality")}
    return sides.pop() if sides in ({"L"}, {"R"}) else ""


def scale_aspect(found: Sequence[Region]) -> float:
    """A pixel's height over its width, where all scales agree on it, and otherwise 1."""
    ratios = {round(r.scale.mm_per_px[1] / r.scale.mm_per_px[0], 3) for r in found if r.scale}
    return ratios.pop() if len(ratios) == 1 else 1.0


def pixel_aspect(header: Dataset) -> float:
    """A pixel's height over its width, from Pixel Aspect Ratio, or else from the scale."""
    sides = np.atleast_1d(header.get("PixelAspectRatio") or 0)
    given = len(sides) == 2 and all(isinstance(s, np.number) and s > 0 for s in sides)
    ratio = float(sides[0] / sides[1]) if given else scale_aspect(regions(header))
    return ratio if 1 / _MOST_STRETCH <= ratio <= _MOST_STRETCH else 1.0
