"""Label formats that we do not read, known well enough to say what to export instead."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.files import walk
from kanedge.io.text_files import read_start

LABEL_STUDIO_MASK = re.compile(r"task-\d+-annotation-\d+-by-")
_USUAL = "Export PNG masks, or COCO JSON with polygons."
_BOXES = "A box is not a mask: draw outlines, and export PNG masks or COCO JSON with polygons."
_FROM_STUDIO = "Export JSON from Label Studio instead, and put it beside the images."
_BY_CONTENT = (
    ("CVAT for video", r"<annotations>.*<track\b", "Export it as CVAT for images 1.1."),
    ("LabelMe's XML", r"<annotation>.*<(polygon|segm)>", _USUAL),
    ("Pascal VOC boxes", r"<annotation\b.*<bndbox>", _BOXES),
    ("ASAP's XML", r"<ASAP_Annotations", _USUAL),
    ("COCO panoptic", r'"segments_info"', "Export COCO instances, or PNG masks of classes."),
    ("COCO keypoints", r'"num_keypoints"', f"Keypoints are not masks. {_USUAL}"),
    ("Supervisely", r'"classTitle"|"geometryType"|"projectType"', _USUAL),
    ("Datumaro", r'"categories".*"label".*"items".*"annotations"', _USUAL),
    ("Labelbox", r'"data_row"|"Labeled Data"|"DataRow ID"', _USUAL),
    ("V7 Darwin", r'darwin[-_]json|"slot_names"', _USUAL),
    ("GeoJSON", r'"FeatureCollection"|"type":\s*"Feature"', "Rasterize it to PNG masks."),
    ("CreateML boxes", r'"annotations".*"coordinates".*"width"', _BOXES),
    ("Label Studio's CSV", r"^[^\n]*\bannotation_id\b[^\n]*\blead_time", _FROM_STUDIO),
    ("a table of run lengths", r"^[^\n{]*\b(EncodedPixels|rle\w*)\b", "Decode it to PNG masks."),
    ("a table of boxes", r"^[^\n{]*\b(x_?min|bbox\w*)\b", _BOXES),
)
_BY_SUFFIX = {
    **dict.fromkeys([".npy", ".npz"], ("NumPy arrays", "Save each as a PNG mask.")),
    **dict.fromkeys([".mat"], ("MATLAB files", "Save each as a PNG mask.")),
    **dict.fromkeys([".h5", ".hdf5"], ("HDF5", "Save each mask as a PNG.")),
    **dict.fromkeys([".tfrecord", ".record"], ("TFRecord", _USUAL)),
    **dict.fromkeys([".roi"], ("ImageJ ROIs", "Save each selection as a PNG mask.")),
    **dict.fromkeys([".shp"], ("a shapefile", "Rasterize it to PNG masks.")),
    **dict.fromkeys([".parquet"], ("Parquet", _USUAL)),
}
_TEXT = (".json", ".xml", ".csv", ".tsv", ".ndjson", ".jsonl", ".geojson")
_ARCHIVES = (".zip", ".tar", ".gz", ".7z", ".rar")
_MOST_OPENED = 50


def _known(paths: list[Path], any_file: bool) -> Iterator[tuple[Path, str, str]]:
    for path in (path for path in paths if LABEL_STUDIO_MASK.match(path.name)):
        yield path, "Label Studio's brush export, whose files name no image", _FROM_STUDIO
    for path in [path for path in paths if path.suffix.lower() in _TEXT][:_MOST_OPENED]:
        with suppress(InputError):
            text = read_start(path)
            for name, signs, advice in _BY_CONTENT:
                if _has_in_turn(text, signs):
                    yield path, name, advice
    for path in (path for path in paths if any_file and path.suffix.lower() in _BY_SUFFIX):
        yield path, *_BY_SUFFIX[path.suffix.lower()]


def _has_in_turn(text: str, signs: str) -> bool:
    """Each part of `signs` between `.*` is sought once, so that time grows only with the text."""
    at = 0
    for sign in signs.split(".*"):
        if not (found := re.compile(sign).search(text, at)):
            return False
        at = found.end()
    return True


def unread_labels(listing: Listing, any_file: bool) -> tuple[Path, str] | None:
    """A file of labels and what to do about it. With `any_file`, a suffix is sign enough."""
    paths = walk(listing.folder)[0]
    for path, name, advice in _known(paths, any_file):
        return path, f"{path}: its labels are in a format that is not read, {name}. {advice}"
    for path in paths if any_file else ():
        if path.suffix.lower() in _ARCHIVES:
            return path, f"{path}: no labels were found outside this archive. Unpack it."
        if path.suffix.lower() in _TEXT and not path.stem.casefold().startswith(("class", "group")):
            return path, f"{path}: if it holds the labels, their format is not read. {_USUAL}"
    return None
