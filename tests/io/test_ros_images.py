from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kanedge.errors import InputError
from kanedge.io.resize import squash
from kanedge.io.ros_images import photo_of
from tests.samples import leaf_photo

ORDERS = {"rgb": [0, 1, 2], "bgr": [2, 1, 0], "rgba": [0, 1, 2, 3], "bgra": [2, 1, 0, 3]}
MOSAICS = ["rggb", "bggr", "gbrg", "grbg"]


@pytest.fixture(scope="module")
def rgb():
    return leaf_photo()[0]


def image(pixels, encoding, padding=0, big_endian=False):
    ordered = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = [row.tobytes() + b"\xff" * padding for row in ordered]
    return SimpleNamespace(
        encoding=encoding,
        height=pixels.shape[0],
        width=pixels.shape[1],
        step=len(rows[0]),
        is_bigendian=big_endian,
        data=b"".join(rows),
    )


def compressed(pixels, suffix, label):
    return SimpleNamespace(format=label, data=cv2.imencode(suffix, pixels)[1].tobytes())


def at_depth(pixels, bits):
    # The low byte differs from the high one, so that the wrong byte order shows.
    return pixels if bits == 8 else np.maximum(pixels.astype(np.uint16) * 257, 60) - 60


def mosaic(rgb, pattern):
    out = np.empty(rgb.shape[:2], rgb.dtype)
    for (row, column), colour in zip(np.ndindex(2, 2), pattern, strict=True):
        out[row::2, column::2] = rgb[row::2, column::2, "rgb".index(colour)]
    return out


def assert_measures_alike(leaf, photo, rgb):
    assert photo.size == rgb.shape[1::-1] and photo.doubt is None
    assert np.abs(photo.rgb.astype(int) - rgb).mean() < 4
    result, clean = leaf.predict_photo(photo), leaf.predict(rgb)
    assert np.mean(result.mask == clean.mask) > 0.98
    assert result.severity_pct == pytest.approx(clean.severity_pct, abs=1.5)


@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (5, True)])
@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("order", ORDERS)
def test_each_channel_order_gives_the_clean_frame(rgb, leaf, order, bits, padding, big_endian):
    pixels = at_depth(np.dstack([rgb, np.zeros_like(rgb[..., 0])])[..., ORDERS[order]], bits)
    photo = photo_of(image(pixels, f"{order}{bits}", padding, big_endian))
    assert np.array_equal(photo.rgb, rgb) and photo.size == (384, 320)
    assert np.array_equal(leaf.predict_photo(photo).mask, leaf.predict(rgb).mask)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_grey_frame_keeps_its_levels_and_gets_no_severity_from_a_colour_model(rgb, leaf, bits):
    photo = photo_of(image(at_depth(rgb[..., 1], bits), f"mono{bits}", 3, big_endian=True))
    assert np.array_equal(photo.rgb, rgb[..., [1, 1, 1]])
    assert leaf.predict_photo(photo).severity_pct is None


def assert_comes_small(message, rgb):
    small = photo_of(message, at_least=(96, 80))
    assert small.size == rgb.shape[1::-1]
    assert np.abs(small.rgb - squash(rgb, (96, 80)).astype(int)).mean() < 3
    assert np.array_equal(photo_of(message, at_least=(200, 80)).rgb, photo_of(message).rgb)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("pattern", MOSAICS)
def test_each_bayer_pattern_gives_the_clean_frames_result(rgb, leaf, pattern, bits):
    message = image(at_depth(mosaic(rgb, pattern), bits), f"bayer_{pattern}{bits}", 3)
    assert_measures_alike(leaf, photo_of(message), rgb)
    assert_comes_small(message, rgb)


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("yuv422", "uyvy"), ("uyvy",) * 2, ("yuv422_yuy2", "yuyv"), ("yuyv",) * 2],
)
def test_each_yuv_packing_gives_the_clean_frames_result(rgb, leaf, encoding, order):
    bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]
    yuv = rgb / 255 @ np.transpose(bt601) + [16, 128, 128]
    chroma = ((yuv[:, ::2, 1:] + yuv[:, 1::2, 1:]) / 2).reshape(rgb.shape[:2])
    planes = [yuv[..., 0], chroma] if order == "yuyv" else [chroma, yuv[..., 0]]
    message = image(np.dstack(planes).round().astype(np.uint8), encoding, 4)
    assert_measures_alike(leaf, photo_of(message), rgb)
    assert_comes_small(message, rgb)


def test_12_bit_data_is_doubted_until_its_depth_is_given(rgb):
    rgba = np.dstack([np.round(rgb * (4095 / 255)), np.full(rgb.shape[:2], 65535)])
    message = image(rgba.astype(np.uint16), "rgba16")
    assert "bit depth" in photo_of(message).doubt
    photo = photo_of(message, bit_depth=12)
    assert photo.doubt is None and np.array_equal(photo.rgb, rgb)


@pytest.mark.parametrize("encoding", ["rgb8", "bgr8", "8UC3"])
def test_the_usual_encodings_are_not_copied(rgb, encoding):
    message = image(rgb, encoding, padding=8)
    assert np.shares_memory(photo_of(message).rgb, np.frombuffer(message.data, np.uint8))


def test_compressed_frames_give_the_clean_frames_result(rgb, leaf):
    assert np.array_equal(photo_of(compressed(rgb[..., ::-1], ".png", "png")).rgb, rgb)
    jpeg = compressed(rgb[..., ::-1], ".jpg", "rgb8; jpeg compressed bgr8")
    assert_measures_alike(leaf, photo_of(jpeg), rgb)
    small = photo_of(jpeg, at_least=(96, 80))
    assert small.rgb.shape == (80, 96, 3) and small.size == (384, 320)
    bayer = compressed(mosaic(rgb, "grbg"), ".png", "bayer_grbg8; png compressed ")
    assert_measures_alike(leaf, photo_of(bayer), rgb)
    assert_comes_small(bayer, rgb)


@pytest.mark.parametrize(("kept", "cause"), [(0.5, "damaged"), (0, "empty")])
def test_a_jpeg_that_is_cut_short_is_refused(rgb, kept, cause):
    message = compressed(rgb, ".jpg", "jpeg")
    message.data = message.data[: int(kept * len(message.data))]
    with pytest.raises(InputError, match=cause):
        photo_of(message)


def test_a_compressed_frame_over_the_pixel_limit_is_refused_from_its_header(rgb):
    message = compressed(rgb, ".jpg", "jpeg")
    at = message.data.index(b"\xff\xc0") + 5
    message.data = message.data[:at] + (13000).to_bytes(2, "big") * 2 + message.data[at + 4 :]
    with pytest.raises(InputError, match="megapixels"):
        photo_of(message)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"encoding": "16UC1"}, "cannot read the encoding '16UC1'"),
        ({"encoding": ""}, "cannot read the encoding"),
        ({"height": 0}, "empty"),
        ({"width": 20_000, "height": 20_000}, "megapixels"),
        ({"step": 384}, "step is 384"),
        ({"height": 321}, "not 321 rows"),
        ({"encoding": "yuyv", "width": 383}, "pairs"),
        ({"encoding": "bayer_rggb8", "height": 1}, "3x3"),
    ],
)
def test_a_malformed_frame_is_refused_with_its_cause(rgb, fault, cause):
    with pytest.raises(InputError, match=cause):
        photo_of(SimpleNamespace(**vars(image(rgb, "rgb8")) | fault))


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 60), st.booleans())
def test_any_geometry_is_read_at_its_size_or_refused(width, height, step, big_endian):
    for encoding in ("bgr8", "bgra16", "mono8", "mono16", "bayer_gbrg16", "uyvy"):
        geometry = {"width": width, "height": height, "step": step, "is_bigendian": big_endian}
        try:
            photo = photo_of(SimpleNamespace(encoding=encoding, data=bytes(250), **geometry))
        except InputError:
            continue
        assert photo.rgb.shape == (height, width, 3) and photo.rgb.dtype == np.uint8
