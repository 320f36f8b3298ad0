"""A DICOM file as a source of frames."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from kanedge.io.dicom.scan import NotAnImage, Scan
from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.photos import Photo


def dicom_frames(path: Path, wanted: FrameOptions) -> Iterator[Frame]:
    """In a folder, what is no image is passed over, and so are our own overlays."""
    try:
        scan = Scan(path, wanted.breast_words)
    except NotAnImage:
        if wanted.in_folder:
            return
        raise
    maker = scan.header.get("Manufacturer"), scan.header.get("Modality")
    if wanted.in_folder and maker == ("kanedge", "OT"):
        return
    # A file is often named after its patient or its UID.
    alias, looped = f"dicom-{secrets.token_hex(6)}", scan.frames > 1
    for index, (time_s, rgb) in enumerate(zip(scan.times_s(), scan.pictures(), strict=True)):
        yield Frame(
            str(path),
            f"{alias}-{index:06d}" if looped else alias,
            Photo(rgb, scan.size),
            index=index if looped else None,
            time_s=time_s,
            alias=alias,
            regions=scan.regions,
            other_anatomy=scan.other_anatomy,
        )
