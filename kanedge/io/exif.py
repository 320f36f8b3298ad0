"""When and where a photo says it was taken."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Any, TypeVar

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from kanedge.io import xmp
from kanedge.io.position import Position

T = TypeVar("T")
Tags = dict[int, Any]
_FAULTS = (LookupError, TypeError, ValueError, OverflowError, OSError, SyntaxError)
_DATE = re.compile(r"(\d{4})\D(\d+)\D(\d+)(?:\D(\d+):(\d+)(?::(\d+)(?:\.\d+)?)?)? ?(.+)?")
_WIDEST_ZONE = timedelta(hours=14, minutes=30)


def _read(part: Callable[..., T], *arguments: Any) -> T | None:
    """Tags are often blank or missing, and that must cost neither the others nor the photo."""
    try:
        return part(*arguments)
    except _FAULTS:
        return None


def _text(value: str | bytes) -> str:
    return (value.decode() if isinstance(value, bytes) else str(value)).strip("\0 ").upper()


def _sexagesimal(value: Any) -> float:
    """Writers leave out the parts that they do not need, or give them as 0/0."""
    first, *rest = map(float, value if isinstance(value, tuple) else (value,))
    parts = [first, *(0 if math.isnan(part) else part for part in rest)]
    size = sum(abs(part) / 60**place for place, part in enumerate(parts))
    return -size if any(part < 0 for part in parts) else size


def _degrees(value: Any, side: str | bytes, sides: str) -> float:
    degrees = _sexagesimal(value)
    if sides.index(_text(side)[0]):
        return -abs(degrees)  # Some writers give the sign as well as the side.
    if degrees < 0:
        raise ValueError("the sign and the side disagree")
    return degrees


def _position(gps: Tags) -> Position | None:
    lat = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "NS")
    lon = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "EW")
    # A receiver with no fix writes 0, 0, or its last position with the status "void".
    lost = _text(gps.get(GPS.GPSStatus, "")) == "V" or not (lat or lon)
    error_m = _read(float, gps.get(GPS.GPSHPositioningError)) or 0
    known = 0 < error_m < math.inf
    return None if lost else Position(lat=lat, lon=lon, error_m=error_m if known else None)


def _date(value: str | bytes) -> datetime:
    """The year comes first. Editors write other marks between the numbers, and some add a zone."""
    parts = _DATE.match(_text(value))
    if not parts:
        raise ValueError("not a date")
    year, month, day, hour, minute, second = (int(part or 0) for part in parts.groups()[:6])
    return datetime(year, month, day, hour, minute, second, tzinfo=_zone(parts[7] or ""))


def _zone(text: str) -> tzinfo | None:
    stated = _read(datetime.strptime, text, "%z")
    return stated.tzinfo if stated else None


def _satellite_time(gps: Tags) -> datetime:
    return _date(gps[GPS.GPSDateStamp]) + timedelta(hours=_sexagesimal(gps[GPS.GPSTimeStamp]))


def _time(details: Tags, gps: Tags) -> float | None:
    """A camera's clock is in its stated zone, or else the satellites' says which, or else ours."""
    tags = Base.DateTimeOriginal, Base.DateTimeDigitized
    clock = next(filter(None, (_read(_date, details.get(tag, "")) for tag in tags)), None)
    if clock and (zone := clock.tzinfo or _zone(_text(details.get(Base.OffsetTimeOriginal, "")))):
        return clock.replace(tzinfo=zone).timestamp()
    utc = _read(_satellite_time, gps)
    if utc and (not clock or abs(clock - utc) <= _WIDEST_ZONE):
        return utc.replace(tzinfo=timezone.utc).timestamp()
    return clock.timestamp() if clock else None


def time_and_position(image: Image.Image) -> tuple[float | None, Position | None]:
    """Unix seconds, and the position. Either is None where the photo lacks it."""
    details, gps = (_read(image.getexif().get_ifd, tag) or {} for tag in (IFD.Exif, IFD.GPSInfo))
    position = _read(_position, gps)
    if not position and _read(_text, gps.get(GPS.GPSStatus, "")) != "V":
        position = _read(xmp.position, image.info.get("xmp") or b"")
    return _read(_time, details, gps), position
