"""The objects that the cart files, as they wait in its queue."""

import io
import secrets
from enum import IntEnum

from pydicom import Dataset, dcmread, uid

from kanedge.io.queue import Item


class Kind(IntEnum):
    """In the order of sending: each object after those that it refers to."""

    image = 0
    segmentation = 1
    report = 2
    capture = 3


SOP_CLASSES = {
    uid.UltrasoundImageStorage: Kind.image,
    uid.SegmentationStorage: Kind.segmentation,
    uid.ComprehensiveSRStorage: Kind.report,
    uid.SecondaryCaptureImageStorage: Kind.capture,
}


def queued(dataset: Dataset) -> Item:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return Item("", secrets.token_hex(16), SOP_CLASSES[dataset.SOPClassUID], file.getvalue())


def sop_uids(item: Item) -> tuple[str, str]:
    """Its SOP class and instance."""
    meta = dcmread(io.BytesIO(item.payload), stop_before_pixels=True).file_meta
    return meta.MediaStorageSOPClassUID, meta.MediaStorageSOPInstanceUID
