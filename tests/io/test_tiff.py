import io
import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image

from kanedge import InputError
from kanedge.io.photos import read_photo

RGB = np.random.default_rng(0).integers(0, 256, (45, 70, 3), np.uint8)


def written(samples, planar=False, **options):
    file = io.BytesIO()
    layout = ("contig", "separate")[planar] if samples.ndim == 3 else None
    stored = np.moveaxis(samples, 2, 0) if layout == "separate" else samples
    tifffile.imwrite(
        file, stored, planarconfig=layout, rowsperstrip=16, **{"photometric": "rgb"} | options
    )
    return file.getvalue()


@pytest.mark.parametrize("model", ["rgb", "rgba", "rgb+2", "cmyk", "grey", "grey+alpha", "white"])
@pytest.mark.parametrize("bits", [8, 16])
def test_every_layout_gives_the_same_picture(model, bits):
    rgb = RGB.astype(f"u{bits // 8}") * (257 if bits == 16 else 1)
    full, grey = np.full_like(rgb[..., 0], 2**bits - 1), rgb[..., 0]
    samples, photometric, extra = {
        "rgb": (rgb, "rgb", None),
        "rgba": (np.dstack([rgb, full]), "rgb", [2]),
        "rgb+2": (np.dstack([rgb, grey, grey]), "rgb", [0, 0]),
        "cmyk": (np.dstack([~rgb, ~full]), "separated", None),
        "grey": (grey, "minisblack", None),
        "grey+alpha": (np.dstack([grey, full]), "minisblack", [2]),
        "white": (~grey, "miniswhite", None),
    }[model]
    expected = RGB if model[0] in "rc" else RGB[..., [0, 0, 0]]
    for planar, tile, packed, order in itertools.product((0, 1), (None, (32, 32)), (0, 1), "<>"):
        how = {"compression": "zlib", "predictor": True} if packed else {"bigtiff": True}
        options = {
            "photometric": photometric,
            "extrasamples": extra,
            "tile": tile,
            "byteorder": order,
        }
        content = written(samples, planar, **options, **how)
        assert np.array_equal(read_photo(content).rgb, expected), (options, how, planar)
        with pytest.raises(InputError):
            read_photo(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
def test_libtiffs_codecs_keep_all_16_bits(compression):
    twelve_bits = (RGB[..., 0] * (4095 / 255)).round().astype(np.uint16)
    Image.fromarray(twelve_bits).save(file := io.BytesIO(), "TIFF", compression=compression)
    assert np.array_equal(read_photo(file.getvalue(), bit_depth=12).rgb[..., 0], RGB[..., 0])


@pytest.mark.parametrize("bands", [3, 5])
def test_a_deep_tiff_is_turned_upright_and_its_pages_are_refused(bands):
    samples = np.rot90(RGB[..., [0, 1, 2, 0, 0][:bands]]).astype(np.uint16) * 257
    extra = {"extrasamples": [0] * (bands - 3)}
    photo = read_photo(written(samples, True, extratags=[(274, 3, 1, 6)], **extra))
    assert photo.size == (70, 45) and np.array_equal(photo.rgb, RGB)
    tifffile.imwrite(
        file := io.BytesIO(),
        np.stack([samples] * 2),
        photometric="rgb",
        planarconfig="contig",
        **extra,
    )
    with pytest.raises(InputError, match="several pictures"):
        read_photo(file.getvalue())


def test_what_a_deep_map_leaves_transparent_is_white():
    alpha = np.where(np.arange(70) < 30, 0, 255) * np.ones((45, 1))
    rgb = read_photo(written(np.dstack([RGB, alpha]).astype(np.uint16) * 257, extrasamples=[2])).rgb
    assert (rgb[:, :30] == 255).all() and np.array_equal(rgb[:, 30:], RGB[:, 30:])


@pytest.mark.parametrize(
    ("samples", "options", "cause"),
    [
        (RGB / np.float32(255), {}, "32-bit floating-point"),
        (RGB.astype(np.int16), {}, "16-bit signed"),
        (RGB, {"photometric": "minisblack", "planar": True}, "which of its 3 bands"),
        (RGB, {"subfiletype": 1}, "only a preview"),
    ],
)
def test_what_has_no_one_reading_is_refused_with_its_cause(samples, options, cause):
    with pytest.raises(InputError, match=cause):
        read_photo(written(samples, **options))
