import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import IFDRational

from kanedge.io.frames import FrameOptions
from kanedge.io.stills import read_still
from tests.samples import save

PLACE = {"GPSLatitudeRef": "S", "GPSLatitude": (20, 30, 0)}
PLACE |= {"GPSLongitudeRef": "W", "GPSLongitude": (41, 15, 0)}
CLOCK = {"DateTimeOriginal": "2026:06:01 09:00:00"}
SATELLITES = {"GPSDateStamp": "2026:06:01", "GPSTimeStamp": (12, 0, 0)}


def frame(tags, name="a.jpg", spoil=lambda content: content):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS[key]: value for key, value in tags.items() if key[:3] == "GPS"}
    exif[IFD.Exif] = {Base[key]: value for key, value in tags.items() if key[:3] != "GPS"}
    path = save(Path(name), np.zeros((8, 8, 3), np.uint8), exif=spoil(exif.tobytes()))
    return read_still(path, FrameOptions())


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"GPSLatitude": (20, 30, IFDRational(0, 0))},
        {"GPSLatitude": (20.5, 0, 0)},
        {"GPSLatitude": (20, 30)},
        {"GPSLatitude": 20.5},
        {"GPSLatitudeRef": "south", "GPSLongitudeRef": "w\0", "GPSStatus": "A"},
    ],
)
def test_a_position_is_read_however_it_is_spelt(change):
    position = frame(PLACE | change).position
    assert (position.lat, position.lon) == (-20.5, -41.25)


@pytest.mark.parametrize("name", ["a.png", "a.webp", "a.tif"])
def test_each_format_gives_its_position_and_time(name):
    found = frame(PLACE | SATELLITES, name)
    assert (found.position.lat, found.taken) == (-20.5, 1780315200)


@pytest.mark.parametrize(
    "change",
    [
        {"GPSStatus": "V"},
        {"GPSLatitudeRef": ""},
        {"GPSLatitudeRef": "E"},
        {"GPSLatitude": (IFDRational(0, 0),) * 3},
        {"GPSLatitude": (0, 0, 0), "GPSLongitude": (0, 0, 0)},
        {"GPSLatitude": (120, 0, 0)},
    ],
)
def test_a_doubtful_position_is_none_and_the_time_stays(change):
    found = frame(PLACE | CLOCK | change)
    assert found.position is None and found.taken


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (CLOCK | {"OffsetTimeOriginal": "-03:00"}, "09:00-03:00"),
        (CLOCK | {"OffsetTimeOriginal": "Z"}, "09:00+00:00"),
        (CLOCK | SATELLITES, "12:00+00:00"),
        (CLOCK | SATELLITES | {"GPSDateStamp": "2006:10:16"}, "09:00+09:00"),
        (CLOCK | {"OffsetTimeOriginal": "   :  "}, "09:00+09:00"),
        ({"DateTimeOriginal": "2026/06/01 09:00\0"}, "09:00+09:00"),
        ({"DateTimeOriginal": "2026-06-01T09:00:00-03:00"}, "09:00-03:00"),
        ({"DateTimeOriginal": "0000:00:00 00:00:00"} | SATELLITES, "12:00+00:00"),
        ({"DateTimeDigitized": "2026:06:01 09:00:00"}, "09:00+09:00"),
        ({"DateTimeOriginal": "01.06.2026 09:00:00"}, None),
    ],
)
def test_a_time_is_in_the_stated_zone_or_the_satellites_or_ours(in_tokyo, tags, expected):
    moment = expected and datetime.fromisoformat(f"2026-06-01T{expected}").timestamp()
    assert frame(tags).taken == moment


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tags_that_an_editor_cut_short_do_not_cost_the_photo():
    for kept in range(14, 150, 9):
        found = frame(PLACE | CLOCK, spoil=lambda content, kept=kept: content[:kept])
        assert found.photo.size == (8, 8) and (not found.position or found.position.lat == -20.5)


def with_xmp(attributes="", children="", name="a.jpg", **options):
    packet = (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:d="http://www.dji.com/drone-dji/1.0/" '
        f'xmlns:exif="http://ns.adobe.com/exif/1.0/" {attributes}>{children}</rdf:Description>'
        '</rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()
    text = PngInfo()
    text.add_itxt("XML:com.adobe.xmp", packet.decode())
    where = {"png": {"pnginfo": text}, "tif": {"tiffinfo": {700: packet}}}
    options |= where.get(name[-3:], {"xmp": packet})
    path = save(Path(name), np.zeros((8, 8, 3), np.uint8), **options)
    return read_still(path, FrameOptions()).position


DRONE = 'd:GpsLatitude="-20.500000" d:GpsLongitude="+41.25"'


@pytest.mark.parametrize(
    "how",
    [
        *(
            {"attributes": DRONE, "name": f"a.{end}"}
            for end in ("jpg", "png", "tif", "webp", "avif")
        ),
        {"attributes": DRONE.replace("Longitude", "Longtitude")},
        {"attributes": DRONE.replace("Gps", "")},
        {"attributes": 'exif:GPSLatitude="20,30.0S" exif:GPSLongitude="41,14,60E"'},
        {"children": "<d:Latitude> -20.5 </d:Latitude><d:Longitude>41.25</d:Longitude>"},
    ],
)
def test_a_position_is_read_from_xmp(how):
    position = with_xmp(**how)
    assert (position.lat, position.lon) == (-20.5, 41.25)


@pytest.mark.parametrize(
    "how",
    [
        {"attributes": 'd:GpsLatitude="+0.0" d:GpsLongitude="+0.0"'},
        {"attributes": f'{DRONE} d:GpsStatus="Invalid"'},
        {"attributes": DRONE.replace("-20", "120")},
        {"attributes": DRONE.replace(".", ",")},
        {"attributes": DRONE, "children": "<unclosed>"},
        {"children": f"<d:LocationShown><rdf:Description {DRONE}/></d:LocationShown>"},
    ],
)
def test_xmp_that_is_void_or_about_another_place_gives_no_position(how):
    assert with_xmp(**how) is None


def test_a_positions_stated_error_is_kept():
    assert with_xmp(f'{DRONE} d:RtkStdLat="0.02" d:RtkStdLon="0.03"').error_m == 0.03
    assert frame(PLACE | {"GPSHPositioningError": 4.5}).position.error_m == 4.5
