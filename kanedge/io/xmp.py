"""The position in a photo's XMP, where drones and editors put it."""

import re
from xml.etree import ElementTree

from kanedge.io.position import Position

_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_PACKET = re.compile(rb"<(\w+:xmpmeta|rdf:RDF)\b.*</\1>", re.DOTALL)
# Signed degrees, or as Adobe writes them: 46,30.5N or 46,30,15N.
_DEGREES = re.compile(r"([-+]?[\d.]+)(?:,([\d.]+))?(?:,([\d.]+))? ?([NSEW]?)", re.IGNORECASE)
_NAMES = (
    ("gpslatitude", "gpslongitude"),
    ("gpslatitude", "gpslongtitude"),  # As several of DJI's cameras spell it.
    ("latitude", "longitude"),
)
_ERRORS = ("rtkstdlat", "rtkstdlon", "gpsxyaccuracy")
_LONGEST = 1 << 20  # bytes


def _properties(packet: bytes) -> dict[str, str]:
    """Only the photo's own. Those nested deeper describe other things, such as a place shown."""
    found: dict[str, str] = {}
    for description in ElementTree.fromstring(packet).iterfind(f".//{_RDF}RDF/{_RDF}Description"):
        pairs = *description.items(), *((child.tag, child.text or "") for child in description)
        found |= {name.rpartition("}")[2].lower(): value.strip() for name, value in pairs}
    return found


def _degrees(text: str, sides: str, stated_side: str) -> float:
    parts = _DEGREES.fullmatch(text)
    side = parts and (parts[4] or stated_side[:1]).upper()
    if not parts or side not in ("", *sides) or (parts[2] and not side):
        raise ValueError("not a latitude or longitude")
    size = sum(abs(float(part or 0)) / 60**place for place, part in enumerate(parts.groups()[:3]))
    return -size if side == sides[1] or text[0] == "-" else size


def _metres(text: str) -> float:
    """A decimal or a ratio, or else 0."""
    parts = re.fullmatch(r"\+?(\d{1,12}(?:\.\d+)?)(?:/([1-9]\d{0,11}))?", text)
    return float(parts[1]) / int(parts[2] or 1) if parts else 0


def position(xmp: bytes | str) -> Position | None:
    """Raises `ValueError` or `SyntaxError` for one that cannot be read."""
    packet = _PACKET.search((xmp.encode() if isinstance(xmp, str) else xmp)[:_LONGEST])
    # The match leaves out any DOCTYPE, so no entity can be declared.
    found = _properties(b"<_>%s</_>" % packet[0]) if packet else {}
    if found.get("gpsstatus", "").lower() in ("v", "invalid"):
        return None
    for north, east in _NAMES:
        if found.get(north) and found.get(east):
            lat = _degrees(found[north], "NS", found.get("gpslatituderef", ""))
            lon = _degrees(found[east], "EW", found.get("gpslongituderef", ""))
            error_m = max(_metres(found.get(name, "")) for name in _ERRORS)
            return Position(lat=lat, lon=lon, error_m=error_m or None) if lat or lon else None
    return None
