"""DICOM files as a scanner would write them, made without the code under test."""

import io
import warnings
from functools import cache
from pathlib import Path

import av
import cv2
import data_store
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from kanedge.data.synthetic.scans import draw_scan

PATIENT = {
    "PatientName": "Müller^Agnès",
    "PatientID": "MRN4471902",
    "PatientBirthDate": "19570314",
    "PatientSex": "F",
    "StudyInstanceUID": "2.25.88001122334455",
    "SeriesInstanceUID": "2.25.88001122334456",
    "StudyDate": "20240229",
    "StudyTime": "101500",
    "StudyID": "S1",
    "AccessionNumber": "ACC55102",
    "ReferringPhysicianName": "",
}
SECRETS = ["ller^", "MRN4471902", "19570314", "2.25.", "20240229", "ACC55102"]


@cache
def real_files():
    """Every ultrasound file that comes with pydicom and pydicom-data, by its stem."""
    folders = (Path(package.__file__).parent / "data" for package in (pydicom, data_store))
    paths = [path for folder in folders for path in folder.rglob("*.dcm")]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            path.stem: path
            for path in paths
            if pydicom.dcmread(path, force=True, specific_tags=["Modality"]).get("Modality") == "US"
        }


@cache
def drawn_scan(seed=0, size=(400, 320)):
    """The picture, its lesion, and a loose box around that."""
    rgb, mask = draw_scan(size, np.random.default_rng(seed))
    x, y, width, height = cv2.boundingRect(mask)
    return rgb, mask > 0, (x - 8, y - 8, x + width + 8, y + height + 8)


def region(box, mm=(0.1, 0.1), units=(3, 3), **more):
    """`box` has its ends excluded."""
    item = Dataset()
    item.RegionSpatialFormat, item.RegionDataType, item.RegionFlags = 1, 1, 0
    item.RegionLocationMinX0, item.RegionLocationMinY0 = box[:2]
    item.RegionLocationMaxX1, item.RegionLocationMaxY1 = box[2] - 1, box[3] - 1
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = mm[0] / 10, mm[1] / 10
    item.update(more)
    return item


def image(pixels=None, photometric="MONOCHROME2", regions=None, bits=8, **more):
    """By default a drawn scan at 0.1 mm a pixel."""
    pixels = drawn_scan()[0][..., 0] if pixels is None else pixels
    made = Dataset()
    made.update(PATIENT | {"SpecificCharacterSet": "ISO_IR 100", "Modality": "US"})
    made.SOPClassUID, made.SOPInstanceUID = uid.UltrasoundImageStorage, uid.generate_uid(None)
    made.set_pixel_data(
        np.ascontiguousarray(pixels), photometric, bits, generate_instance_uid=False
    )
    if "NumberOfFrames" in made:
        made.SOPClassUID, made.FrameTime = uid.UltrasoundMultiFrameImageStorage, 40
    if regions := [region((0, 0, made.Columns, made.Rows))] if regions is None else regions:
        made.SequenceOfUltrasoundRegions = regions
    made.update(more)
    return made


def jpeg_loop(frames, size=(400, 320), **more):
    rgb = drawn_scan(size=size)[0]
    made = image(np.stack([rgb] * 2), "RGB", **more)
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    made.PixelData = encapsulate([cv2.imencode(".jpg", rgb)[1].tobytes()] * frames, has_bot=False)
    made["PixelData"].VR, made["PixelData"].is_undefined_length = "OB", True
    made.NumberOfFrames, made.PhotometricInterpretation = frames, "YBR_FULL_422"
    return made


def h264(frames, container="mp4", tuning="keyint=4"):
    """Grey frames, with B-frames among them, so that they are stored out of order."""
    with av.open(file := io.BytesIO(), "w", format=container) as output:
        video = output.add_stream(
            "libx264", 25, {"crf": "8", "x264-params": f"b-adapt=0:scenecut=0:{tuning}"}
        )
        video.codec_context.height, video.codec_context.width = frames[0].shape
        for grey in frames:
            output.mux(video.encode(av.VideoFrame.from_ndarray(np.dstack([grey] * 3), "rgb24")))
        output.mux(video.encode())
    return file.getvalue()


def mpeg_loop(frames, fragments=1, stream=None, **more):
    made = image(np.zeros((2, *frames[0].shape, 3), np.uint8), "RGB")
    made.file_meta = FileMetaDataset()
    made.file_meta.TransferSyntaxUID = uid.MPEG4HP41F if fragments > 1 else uid.MPEG4HP41
    made.PixelData = encapsulate([stream or h264(frames)], fragments, has_bot=False)
    made["PixelData"].VR, made["PixelData"].is_undefined_length = "OB", True
    made.NumberOfFrames, made.PhotometricInterpretation = len(frames), "YBR_PARTIAL_420"
    made.update(more)
    return made


def written(dataset, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def cut(path, keep):
    path.write_bytes(path.read_bytes()[:keep])
    return path


def source_of(report):
    """The UID of the image that a report is about."""
    series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0]
    return series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID
