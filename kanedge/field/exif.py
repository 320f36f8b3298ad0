"""When and where a photo says it was taken."""

from datetime import datetime
from pathlib import Path

from PIL.ExifTags import GPS, IFD, Base

from kanedge.field.position import Position
from kanedge.runtime.photos import open_image

_FAULTS = (KeyError, TypeError, ValueError, ZeroDivisionError, OverflowError, OSError)


def _degrees(tags: dict[int, object], value: GPS, side: GPS) -> float:
    degrees, minutes, seconds = map(float, tags[value])  # type: ignore[call-overload]
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}[str(tags[side]).strip("\0 ").upper()]
    return sign * (degrees + minutes / 60 + seconds / 3600)


def taken_at(path: Path) -> tuple[float | None, Position | None]:
    """Unix seconds, and the position. Either is None where the photo lacks it."""
    with open_image(path) as image:
        exif = image.getexif()
        details, gps = exif.get_ifd(IFD.Exif), exif.get_ifd(IFD.GPSInfo)
    try:
        local = str(details[Base.DateTimeOriginal]).replace(":", "-", 2)
        seconds = datetime.fromisoformat(
            local + details.get(Base.OffsetTimeOriginal, "")
        ).timestamp()
    except _FAULTS:
        seconds = None
    try:
        lat = _degrees(gps, GPS.GPSLatitude, GPS.GPSLatitudeRef)
        lon = _degrees(gps, GPS.GPSLongitude, GPS.GPSLongitudeRef)
        return seconds, Position(lat=lat, lon=lon) if lat or lon else None
    except _FAULTS:
        return seconds, None
