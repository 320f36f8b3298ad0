import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from kanedge import InputError
from kanedge.io.photos import read_photo
from tests.samples import leaf_photo, save

RGB = leaf_photo()[0]
STORED_FOR = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.transpose(1, 0, 2),
    6: np.rot90(RGB),
    7: RGB.transpose(1, 0, 2)[::-1, ::-1],
    8: np.rot90(RGB, -1),
}


def gap(photo):
    return np.abs(photo.rgb.astype(int) - RGB).mean()


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", STORED_FOR)
def test_exif_rotation_is_undone(tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    options = {"quality": 95} if suffix in ("jpg", "webp") else {}
    photo = read_photo(
        save(tmp_path / f"a.{suffix}", STORED_FOR[orientation], exif=exif, **options)
    )
    assert photo.size == (384, 320) and gap(photo) < 3


@pytest.mark.parametrize(
    ("name", "mode", "most"),
    [
        ("a.png", "RGBA", 0),
        ("a b.BMP", "RGB", 0),
        ("葉.tiff", "CMYK", 0),
        ("a.JPG", "CMYK", 4),
        ("a.png", "P", 4),
    ],
)
def test_other_modes_and_names_read_as_rgb(tmp_path, name, mode, most):
    image = Image.fromarray(RGB).quantize() if mode == "P" else Image.fromarray(RGB).convert(mode)
    assert gap(read_photo(save(tmp_path / name, image))) <= most


def test_what_a_cut_out_hides_is_not_measured(tmp_path):
    alpha = np.where(np.arange(384) < 100, 0, 255).astype(np.uint8) * np.ones((320, 1), np.uint8)
    rgb = read_photo(save(tmp_path / "a.png", np.dstack([RGB, alpha]))).rgb
    assert (rgb[:, :100] == 255).all() and np.array_equal(rgb[:, 100:], RGB[:, 100:])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bits_are_scaled_and_12_bits_need_saying(tmp_path, suffix):
    path, bgr = tmp_path / f"a.{suffix}", RGB[..., ::-1].astype(np.uint16)
    cv2.imwrite(str(path), bgr * 257)
    assert (gap(read_photo(path)), read_photo(path).doubt) == (0, None)
    assert "more than --bit-depth 12" in read_photo(path, bit_depth=12).doubt
    cv2.imwrite(str(path), (bgr * (4095 / 255)).round().astype(np.uint16))
    assert "--bit-depth" in read_photo(path).doubt
    assert (gap(told := read_photo(path, bit_depth=12)), told.doubt) == (0, None)


def test_a_jpeg_is_decoded_no_larger_than_needed(tmp_path):
    photo = read_photo(save(tmp_path / "a.jpg", RGB), at_least=(90, 80))
    assert photo.rgb.shape == (80, 96, 3) and photo.size == (384, 320)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp"])
@pytest.mark.parametrize("at_least", [None, (64, 64)])
def test_a_truncated_file_is_refused(tmp_path, suffix, at_least):
    path = save(tmp_path / f"a.{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"a.{suffix}: (damaged|not a readable)"):
        read_photo(path, at_least)


@pytest.mark.parametrize("side", [12_500, 60_000])
def test_too_many_pixels_are_refused_from_the_header_alone(tmp_path, side):
    path = save(tmp_path / "a.png", RGB)
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match="limit of 150 megapixels"):
        read_photo(path)


def test_a_jpeg_with_a_gap_is_refused_but_padding_is_not(tmp_path):
    whole = save(tmp_path / "a.jpg", RGB).read_bytes()
    half = len(whole) // 2
    for damaged in (whole[:half] + b"\xff\xd9", whole[:half] + whole[half + half // 2 :]):
        with pytest.raises(InputError, match="damaged"):
            read_photo(damaged)
    padded = whole[:-2] + bytes(20) + whole[-2:]
    assert gap(read_photo(padded)) == pytest.approx(gap(read_photo(whole)), abs=0.1)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_an_image_converted_in_strips_is_pillows_whole_conversion(mode, tmp_path, monkeypatch):
    monkeypatch.setattr("kanedge.io.photos._STRIP_PIXELS", 5000)
    image = Image.fromarray(leaf_photo()[0]).convert(mode)
    found = read_photo(save(tmp_path / "a.png", image)).rgb
    assert np.array_equal(found, np.asarray(image.convert("RGB")))


@pytest.mark.parametrize("name", ["stack.tif", "moving.png", "moving.webp"])
def test_a_stack_is_refused_rather_than_judged_by_its_first_picture(name):
    pages = [Image.new("RGB", (40, 30), (level, 90, 20)) for level in (0, 200)]
    with pytest.raises(InputError, match="several pictures"):
        read_photo(save(Path(name), pages[0], save_all=True, append_images=pages[1:]))


def test_a_tiffs_preview_is_passed_over():
    pages = [Image.new("RGB", (side, 30), (side, 90, 20)) for side in (40, 10)]
    photo = read_photo(save(Path("a.tif"), pages[0], save_all=True, append_images=pages[1:]))
    assert photo.size == (40, 30) and (photo.rgb == (40, 90, 20)).all()


def test_a_geotiffs_mask_is_passed_over():
    photo, mask = Image.new("RGB", (40, 30), (9, 90, 20)), Image.new("1", (40, 30), 1)
    path = save(Path("a.tif"), photo, save_all=True, append_images=[mask])
    grey, transparency = (struct.pack("<HHIH", 262, 3, 1, kind) for kind in (1, 4))
    assert path.read_bytes().count(grey) == 1
    path.write_bytes(path.read_bytes().replace(grey, transparency))
    assert (read_photo(path).rgb == (9, 90, 20)).all()


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_phones_heic_and_avif_are_upright_and_a_cut_one_is_refused(orientation):
    exif, stored = Image.Exif(), Image.fromarray(STORED_FOR[orientation])
    exif[274] = orientation
    save(Path("a.avif"), stored, exif=exif.tobytes(), quality=90, speed=10)
    heic = pillow_heif.from_bytes("RGB", stored.size, stored.tobytes())
    heic.save("a.HEIC", exif=exif.tobytes(), quality=70, enc_params={"preset": "ultrafast"})
    for path in (Path("a.avif"), Path("a.HEIC")):
        assert (photo := read_photo(path)).size == (384, 320) and gap(photo) < 3
        with pytest.raises(InputError, match=r"damaged|not a readable"):
            read_photo(path.read_bytes()[: path.stat().st_size * 2 // 3])


def test_a_jpeg_with_zeroed_sectors_is_refused_but_a_flat_one_is_not():
    for options in ({"optimize": True}, {"progressive": True}):
        flat = save(Path("a.jpg"), np.full((600, 800, 3), 128, np.uint8), **options).read_bytes()
        assert bytes(256) in flat and (read_photo(flat + bytes(999) + b"trailer").rgb == 128).all()
    whole = save(Path("a.jpg"), RGB, quality=95).read_bytes()
    for at in range(2000, len(whole) - 3000, 2500):
        with pytest.raises(InputError, match="damaged"):
            read_photo(whole[:at] + bytes(2048) + whole[at + 2048 :])


def test_zeros_in_a_heic_an_avif_or_a_tiff_of_jpegs_are_refused_but_not_in_their_tags():
    exif, image = Image.Exif(), Image.fromarray(RGB)
    exif[37500] = bytes(600)
    heic = pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    heic.save("a.heic", exif=exif.tobytes(), quality=70, enc_params={"preset": "ultrafast"})
    save(Path("a.avif"), image, exif=exif.tobytes(), quality=90, speed=10)
    save(Path("a.tif"), image, exif=exif, quality=95, compression="jpeg")
    for whole in (Path(f"a.{end}").read_bytes() for end in ("heic", "avif", "tif")):
        assert bytes(600) in whole and gap(read_photo(whole)) < 3
        half = len(whole) // 2
        for lost in (512, len(whole) - half):
            with pytest.raises(InputError, match=r"damaged|not a readable"):
                read_photo(whole[:half] + bytes(lost) + whole[half + lost :])


def test_a_raw_files_preview_is_not_taken_for_the_photo():
    with pytest.raises(InputError, match="raw file"):
        read_photo(save(Path("a.NEF"), RGB, format="TIFF"))
