"""A picture gives the same sRGB, whichever colour space it was saved in."""

import io
from pathlib import Path

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageCms
from PIL.ExifTags import IFD

from kanedge.io.photos import read_photo
from kanedge.io.video import file_frames
from tests.samples import save

PATCHES = np.array([[(60, 150, 50), (190, 110, 40), (150, 60, 50), (118, 118, 118)]], np.uint8)
RGB = PATCHES.repeat(64, 0).repeat(32, 1)
SCREEN = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB"))
LIGHT = ((RGB / 255 + 0.055) / 1.055) ** 2.4


def profile(*colorants):
    """sRGB's, with another red, green and blue, as XYZ under D50."""
    content = bytearray(SCREEN.tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants, strict=True):
        entry = content.index(tag)
        at = int.from_bytes(content[entry + 4 : entry + 8], "big") + 8
        content[at : at + 12] = (np.array(xyz) * 65536).astype(">i4").tobytes()
    return bytes(content)


P3 = profile((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841))
IN_P3 = ImageCms.profileToProfile(Image.fromarray(RGB), SCREEN, io.BytesIO(P3))


def gap(rgb):
    """At the middle of each patch."""
    return np.abs(rgb[32:33, 16::32].astype(int) - PATCHES).max()


def hlg(light):
    """By ITU-R BT.2087's matrix and BT.2100's curve, with white at a signal of 0.75."""
    matrix = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
    scene = 0.265 * light @ np.transpose(matrix)
    bright = 0.17883 * np.log(np.maximum(12 * scene, 1) - 0.28467) + 0.55991
    return (255 * np.where(scene <= 1 / 12, np.sqrt(3 * scene), bright)).round().astype(np.uint8)


def heic(pixels, **options):
    picture = pillow_heif.from_bytes("RGB", pixels.shape[1::-1], pixels.tobytes())
    picture.save("a.heic", quality=90, enc_params={"preset": "ultrafast"}, **options)
    return read_photo(Path("a.heic"))


def video(pixels, primaries, transfer):
    with av.open("a.mp4", "w") as file:
        stream = file.add_stream("libx264", width=128, height=64, pix_fmt="yuv420p10le")
        codec = stream.codec_context
        codec.colorspace, codec.color_primaries, codec.color_trc = 9, primaries, transfer
        frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint16) * 257, "rgb48le").reformat(
            format="yuv420p10le", dst_colorspace=9, dst_color_range=1
        )
        file.mux([*stream.encode(frame), *stream.encode()])
    return next(file_frames(Path("a.mp4"))).photo


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
def test_an_embedded_profile_is_applied(suffix):
    quality = {} if suffix == "tif" else {"quality": 95}
    path = save(Path(f"a.{suffix}"), IN_P3, icc_profile=P3, **quality)
    assert gap(read_photo(path).rgb) <= 4 and gap(np.asarray(IN_P3)) > 20


@pytest.mark.parametrize("bands", [3, 5])
def test_a_deep_tiffs_profile_is_applied(bands):
    samples = np.asarray(IN_P3)[..., [0, 1, 2, 0, 0][:bands]].astype(np.uint16) * 257
    layout = {"planarconfig": "contig", "extrasamples": [0] * (bands - 3)}
    tifffile.imwrite("a.tif", samples, photometric="rgb", iccprofile=P3, **layout)
    assert gap(read_photo(Path("a.tif")).rgb) <= 2


@pytest.mark.parametrize("content", [SCREEN.tobytes(), P3[:200], b"none"], ids=len)
def test_an_srgb_profile_or_a_damaged_one_changes_nothing(content):
    assert np.array_equal(read_photo(save(Path("a.png"), RGB, icc_profile=content)).rgb, RGB)


def test_a_camera_states_adobe_rgb_by_a_tag_alone():
    matrix = [[0.7152, 0.2848, 0], [0, 1, 0], [0, 0.0412, 0.9588]]
    stored = (255 * (LIGHT @ np.transpose(matrix)) ** (1 / 2.2)).round().astype(np.uint8)
    exif = Image.Exif()
    exif[IFD.Exif] = {IFD.Interop: {1: "R03"}}
    assert gap(read_photo(save(Path("a.jpg"), stored, exif=exif, quality=95)).rgb) <= 4


def test_a_heic_states_its_colours_by_a_profile_or_by_codes():
    def codes(primaries, transfer):
        return {"color_primaries": primaries, "transfer_characteristics": transfer}

    for photo in (
        heic(np.asarray(IN_P3), icc_profile=P3),
        heic(np.asarray(IN_P3), **codes(12, 13)),
        heic(hlg(LIGHT), **codes(9, 18)),
    ):
        assert gap(photo.rgb) <= 4 and not photo.doubt
    assert "HDR10" in heic(RGB, **codes(9, 16)).doubt


def test_a_phones_hdr_or_wide_gamut_video_has_a_photos_colours():
    for photo in (video(hlg(LIGHT), 9, 18), video(np.asarray(IN_P3), 12, 1)):
        assert gap(photo.rgb) <= 6 and not photo.doubt
    assert gap(hlg(LIGHT)) > 40 and "HDR10" in video(RGB, 9, 16).doubt


def test_hlgs_highlights_stay_apart_and_its_peak_is_white():
    light = np.array([0.8, 1, 1.5, 3.77]).repeat(32)[:, None] * np.ones((64, 1, 3))
    levels = video(hlg(light), 9, 18).rgb[32, 16::32, 1].astype(int)
    assert (np.diff(levels) > 2).all() and levels[-1] >= 254
