"""An examination as DICOM objects in its source's study."""

from dataclasses import dataclass
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage

import kanedge
from kanedge.arrays import Rgb
from kanedge.cart import report
from kanedge.cart.capture import annotated
from kanedge.cart.identity import copy_attributes, join_study, new_series, new_uid
from kanedge.cart.site import Site
from kanedge.cart.validation import checked_name
from kanedge.cart.wording import ORIGINS, caution
from kanedge.errors import InputError
from kanedge.io.dicom.charset import UTF_8
from kanedge.tasks.prompted.examination import Examination


@dataclass(frozen=True)
class Verifier:
    """The person who accepted a result."""

    name: str
    institution: str

    @classmethod
    def of(cls, name: str, institution: str) -> "Verifier":
        name = checked_name(name, "the operator's name")
        if not any(map(str.isalnum, name)):
            raise InputError("type your name under Operator first: the report says who verified it")
        return cls(name if "^" in name else f"{name}^", institution or "Not given")


def _stand_in(source: Dataset) -> Dataset:
    """highdicom refuses much that scanners really send: retired classes, old forms of date."""
    image = Dataset()
    join_study(Dataset(), image)
    uids = "StudyInstanceUID SeriesInstanceUID SOPInstanceUID"
    copy_attributes(source, image, f"{uids} Rows Columns Modality LossyImageCompression")
    image.SOPClassUID = UltrasoundImageStorage
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return image


def _refer_to(source: Dataset, result: Dataset) -> None:
    """In place of its stand-in."""
    join_study(source, result)
    if source.SOPClassUID != UltrasoundImageStorage:
        for element in result.iterall():
            if element.VR == "UI" and element.value == UltrasoundImageStorage:
                element.value = source.SOPClassUID


def _segmentation(
    examination: Examination, image: Dataset, site: Site, **series: Any
) -> hd.seg.Segmentation:
    algorithm = hd.AlgorithmIdentificationSequence(
        examination.model.encode("ascii", "replace").decode()[-64:] or "kanedge",
        codes.DCM.ArtificialIntelligence,
        kanedge.__version__,
    )
    segments = [
        hd.seg.SegmentDescription(
            number,
            f"Lesion {number}",
            codes.SCT.MorphologicallyAbnormalStructure,
            codes.SCT.Lesion,
            "AUTOMATIC" if examination.origin == "finder" else "SEMIAUTOMATIC",
            algorithm,
            tracking_uid=new_uid(),
            tracking_id=f"Lesion {number}",
        )
        for number in range(1, len(examination.lesions) + 1)
    ]
    notes = [f"Box: {ORIGINS[examination.origin]}", *map(caution, examination.marks)]
    for segment in segments:
        segment.SegmentDescription = ". ".join(notes)
        if site.side or site.breast:
            segment.AnatomicRegionSequence = [site.region()]
    masks = np.stack([lesion.mask for lesion in examination.lesions], axis=-1)[None]
    seg = hd.seg.Segmentation([image], masks, "BINARY", segments, content_label="LESION", **series)
    seg.PatientOrientation = None
    return seg


def _capture(picture: Rgb, image: Dataset, **series: Any) -> Dataset:
    capture: Dataset = hd.sc.SCImage(
        picture,
        "RGB",
        8,
        "PATIENT",
        image.StudyInstanceUID,
        patient_orientation=("L", "P"),
        **series,
    )
    # highdicom insists on an orientation, and a hand-held probe has none.
    capture.PatientOrientation = capture.Laterality = None
    capture.BurnedInAnnotation = "YES"
    source = Dataset()
    source.ReferencedSOPClassUID = image.SOPClassUID
    source.ReferencedSOPInstanceUID = image.SOPInstanceUID
    capture.SourceImageSequence = [source]
    return capture


def results(
    source: Dataset, rgb: Rgb, examination: Examination, verifier: Verifier | None, site: Site
) -> list[Dataset]:
    """The segmentation, report and capture for a single-frame source. With no lesion, a report."""
    image, state = _stand_in(source), "" if verifier else " UNVERIFIED"
    seg, made = None, list[Dataset]()
    if examination.lesions:
        seg = _segmentation(examination, image, site, **new_series(9001, f"kanedge outline{state}"))
        picture = annotated(rgb, examination, site.words, verified=bool(verifier))
        made += [seg, _capture(picture, image, **new_series(9003, f"kanedge overlay{state}"))]
        copy_attributes(source, made[1], "PixelAspectRatio")
        if site.side:
            seg.ImageLaterality = made[1].Laterality = site.side
    document = hd.sr.ComprehensiveSR(
        evidence=[image, seg] if seg else [image],
        content=report.content(examination, image, seg, site),
        is_complete=True,
        is_final=bool(verifier),
        is_verified=bool(verifier),
        verifying_observer_name=verifier.name if verifier else None,
        verifying_organization=verifier.institution if verifier else None,
        coding_schemes=[hd.coding_schemes.CodingSchemeIdentificationItem(report.SCHEME, "kanedge")],
        **new_series(9002, f"kanedge {'measurements' if seg else 'no finding'}{state}"),
    )
    for result in (made := [*made, document]):
        _refer_to(source, result)
    if not f"{verifier}{examination.model}".isascii():
        document.SpecificCharacterSet = UTF_8
    return made
