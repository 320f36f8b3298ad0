"""A frame as an Ultrasound Image, for results to refer to: a live frame, or one from a loop."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage

from kanedge.arrays import Rgb
from kanedge.cart.identity import copy_attributes, join_study, new_series
from kanedge.cart.patients import Patient
from kanedge.io.dicom.tags import CENTIMETRES, anatomy, scale_aspect
from kanedge.metrics.scale import Region

_TWO_DIMENSIONAL = _TISSUE = 1
_LOSS = "LossyImageCompression LossyImageCompressionRatio LossyImageCompressionMethod"


def _calibration(region: Region) -> Dataset:
    assert region.scale is not None
    item, (x0, y0, x1, y1) = Dataset(), map(int, region.box)
    item.RegionSpatialFormat, item.RegionDataType, item.RegionFlags = _TWO_DIMENSIONAL, _TISSUE, 0
    item.RegionLocationMinX0, item.RegionLocationMinY0 = x0, y0
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = x1 - 1, y1 - 1
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = CENTIMETRES
    item.PhysicalDeltaX, item.PhysicalDeltaY = (float(mm) / 10 for mm in region.scale.mm_per_px)
    if (surface := region.scale.surface_y) is not None:
        item.ReferencePixelX0, item.ReferencePixelY0 = (x1 - x0) // 2, round(surface) - y0
        item.ReferencePixelPhysicalValueX = 0.0
        item.ReferencePixelPhysicalValueY = (round(surface) - surface) * item.PhysicalDeltaY
    return item


def _image(rgb: Rgb, study: Dataset, description: str) -> Dataset:
    image = hd.SOPClass(
        study_instance_uid=study.StudyInstanceUID,
        sop_class_uid=UltrasoundImageStorage,
        modality="US",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        **new_series(9000, description),
    )
    join_study(study, image)
    image.ImageType, image.PatientOrientation = ["DERIVED", "SECONDARY"], None
    image.Laterality = None
    grey = not np.ptp(rgb, axis=2).any()
    pixels = np.ascontiguousarray(rgb[..., 0] if grey else rgb)
    image.set_pixel_data(pixels, "MONOCHROME2" if grey else "RGB", 8, generate_instance_uid=False)
    return image


def ultrasound_image(
    rgb: Rgb, regions: Sequence[Region], patient: Patient, side: str = ""
) -> Dataset:
    study = patient.attributes()
    image = _image(rgb, study, "kanedge live frame")
    copy_attributes(study, image, "RequestAttributesSequence")
    image.Laterality = side
    if (aspect := scale_aspect(regions)) != 1:
        image.PixelAspectRatio = [round(1000 * aspect), 1000]
    if calibrated := [_calibration(region) for region in regions if region.scale]:
        image.SequenceOfUltrasoundRegions = calibrated
    return image


def frame_of_loop(rgb: Rgb, loop: Dataset, index: int, side: str = "") -> Dataset:
    image, source = _image(rgb, loop, f"kanedge frame {index + 1} of a loop"), Dataset()
    kept = "SequenceOfUltrasoundRegions PixelAspectRatio BodyPartExamined BurnedInAnnotation"
    if anatomy(loop) == "other" and (
        loop.get("BodyPartExamined") or "AnatomicRegionSequence" in loop
    ):
        del image.Laterality  # An unpaired organ must have none, so the scanner decides.
    copy_attributes(loop, image, f"{kept} AnatomicRegionSequence Laterality {_LOSS}")
    if side:
        image.Laterality = side
    source.ReferencedSOPClassUID = loop.SOPClassUID
    source.ReferencedSOPInstanceUID = loop.SOPInstanceUID
    if "Multi" in loop.SOPClassUID.keyword:  # Some scanners put frames in a single-frame class.
        source.ReferencedFrameNumber = index + 1
    source.SpatialLocationsPreserved = "YES"
    purpose = codes.DCM.SourceImageForImageProcessingOperation
    source.PurposeOfReferenceCodeSequence = [hd.sr.CodedConcept.from_code(purpose)]
    image.SourceImageSequence = [source]
    return image
