"""An examination as the content of a TID 1500 measurement report."""

from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

import kanedge
from kanedge.cart.identity import new_uid
from kanedge.cart.site import Site
from kanedge.cart.wording import ORIGINS, caution
from kanedge.metrics.lengths import Measures
from kanedge.tasks.prompted.examination import CHECK, Examination

SCHEME = "99KANEDGE"
"""Our own codes, for what the standard has none for."""
_DEVICE = "2.25.189263440517731902448169325760184275313"
_PIXELS = Code("{pixels}", "UCUM", "pixels")
_UNITS = {
    "mm": (Code("mm", "UCUM", "millimeter"), Code("mm2", "UCUM", "square millimeter")),
    "px": (_PIXELS, _PIXELS),
}
_ORIGIN = Code("BOX", SCHEME, "Origin of the box")
_CAUTION = Code("CAUTION", SCHEME, "Caution")
_NO_FINDING = Code("NOFINDING", SCHEME, "No automatic finding")
_DEPTHS = {
    "probe": codes.SCT.Depth,
    "region": Code("DEPTHREGION", SCHEME, "Distance below the top of the ultrasound region"),
    "top": Code("DEPTHTOP", SCHEME, "Distance below the top of the image"),
}
_BOUNDS = (
    Code("AREALOW", SCHEME, "Lower end of the area's 90% interval"),
    Code("AREAHIGH", SCHEME, "Upper end of the area's 90% interval"),
)


def _measurements(found: Measures) -> list[hd.sr.Measurement]:
    length, area = _UNITS[found.unit]
    figures = [
        (codes.SCT.LongAxis, found.longest, length),
        (codes.SCT.PerpendicularAxis, found.perpendicular, length),
        (_DEPTHS[found.depth_from], found.depth, length),
        (codes.SCT.Area, found.area, area),
        *((name, end, area) for name, end in zip(_BOUNDS, found.area_interval or (), strict=False)),
    ]
    return [hd.sr.Measurement(name, round(value, 4), unit) for name, value, unit in figures]


def _evaluations(examination: Examination, check: bool) -> list[hd.sr.QualitativeEvaluation]:
    origin = examination.origin
    marks = [mark for mark in examination.marks if mark != CHECK or check]
    pairs = [(_ORIGIN, Code(origin.upper(), SCHEME, ORIGINS[origin]))]
    pairs += [(_CAUTION, Code(mark.upper(), SCHEME, caution(mark))) for mark in marks]
    return [hd.sr.QualitativeEvaluation(*pair) for pair in pairs]


def _groups(
    examination: Examination, source: Dataset, seg: hd.seg.Segmentation, site: Site
) -> list[Any]:
    # TID 1411, since TID 1410 wants a frame beside the segment, and dciodvfy rejects the pair.
    return [
        hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(segment.TrackingUID, segment.TrackingID),
            referenced_segment=hd.sr.ReferencedSegment(
                seg.SOPClassUID,
                seg.SOPInstanceUID,
                segment_number=segment.SegmentNumber,
                source_images=[hd.sr.SourceImageForSegmentation.from_source_image(source)],
            ),
            finding_type=codes.SCT.Lesion,
            finding_sites=site.finding_sites(),
            algorithm_id=hd.sr.AlgorithmIdentification(
                examination.model or "kanedge", kanedge.__version__
            ),
            measurements=_measurements(lesion.measures),
            qualitative_evaluations=_evaluations(examination, lesion.check),
        )
        for segment, lesion in zip(seg.SegmentSequence, examination.lesions, strict=True)
    ]


def _no_finding(examination: Examination, source: Dataset, site: Site) -> Any:
    why = Code("NOTNEGATIVE", SCHEME, "Nothing was measured. This is not a negative result.")
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(new_uid(), "No finding"),
        finding_sites=site.finding_sites(),
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(_NO_FINDING, why)],
        source_images=[hd.sr.SourceImageForMeasurementGroup.from_source_image(source)],
    )
    comment = hd.sr.TextContentItem(codes.DCM.Comment, str(examination.reason), "CONTAINS")
    group[0].ContentSequence.append(comment)
    return group


def content(
    examination: Examination, source: Dataset, seg: hd.seg.Segmentation | None, site: Site
) -> hd.sr.MeasurementReport:
    device = hd.sr.ObserverContext(
        codes.DCM.Device, hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE, name="kanedge")
    )
    groups = (
        _groups(examination, source, seg, site) if seg else [_no_finding(examination, source, site)]
    )
    return hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=device),
        procedure_reported=codes.SCT.Ultrasonography,
        imaging_measurements=groups,
    )
