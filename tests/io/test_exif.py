import time
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from kanedge.io.frames import FrameOptions
from kanedge.io.stills import still_frames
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
    (found,) = still_frames(path, FrameOptions())
    return found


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
