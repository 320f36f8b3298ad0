"""Image files as cameras, phones and editors save them, read as upright 8-bit RGB."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from kanedge.arrays import Array, Rgb, Size
from kanedge.errors import InputError

MAX_PIXELS = 150_000_000
_STRIP_PIXELS = 1 << 20
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
    | {".png", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm"}
)
OWN_MARK = "made by kanedge:"
"""Starts the comment in each image file that we write."""
# What libjpeg says of a picture with a part missing or scrambled. Its other warnings are harmless.
_JPEG_DAMAGE = re.compile("premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")


@dataclass(frozen=True)
class Photo:
    rgb: Rgb
    """May be smaller than `size`, where the reader was told that less would do."""
    size: Size
    """Of the upright image at full resolution."""
    doubt: str | None = None
    """Why nothing measured from these pixels could be trusted."""


@contextmanager
def open_image(source: Path | bytes) -> Iterator[Image.Image]:
    """Read the header alone. Faults met while decoding in the block become `InputError` too."""
    path = source if isinstance(source, Path) else "image"
    too_large = f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        # Our own limit, below, is stricter than the one at which Pillow refuses.
        warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
        with Image.open(
            source if isinstance(source, Path) else io.BytesIO(source), formats=_FORMATS
        ) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(too_large)
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(too_large) from None
    except UnidentifiedImageError:
        kinds = "JPEG, PNG, TIFF, WebP, BMP or PPM"
        filled = source.stat().st_size if isinstance(source, Path) else len(source)
        cause = f"not a readable {kinds} image" if filled else "the file is empty"
        raise InputError(f"{path}: {cause}") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        cause = getattr(error, "strerror", None) or f"damaged image ({error})"
        raise InputError(f"{path}: {cause}") from None


def is_marked(image: Image.Image, kind: str = "") -> bool:
    """Our own masks, overlays and plots must never be taken for photos or labels."""
    comment = image.info.get("comment", "")
    text = comment.decode(errors="replace") if isinstance(comment, bytes) else str(comment)
    return text.startswith(f"{OWN_MARK} {kind}")


def is_our_output(path: Path | bytes, kind: str = "") -> bool:
    with open_image(path) as image:
        return is_marked(image, kind)


def refuse_stack(image: Image.Image) -> None:
    """One page would stand for all. A second of another size or kind is a preview or a mask."""
    if image.format != "MPO" and getattr(image, "is_animated", False):
        first = image.size, image.mode
        with suppress(SyntaxError):  # Pillow knows no mode for a GeoTIFF's mask.
            image.seek(1)
            if (image.size, image.mode) == first:
                raise OSError(0, "it holds several pictures. Save each as a file of its own.")
        image.seek(0)


def _is_on_its_side(image: Image.Image) -> bool:
    # Pillow turns a TIFF upright by itself, size included.
    return image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def upright_size(image: Image.Image) -> Size:
    return (image.height, image.width) if _is_on_its_side(image) else image.size


def read_photo(
    source: Path | bytes, at_least: Size | None = None, bit_depth: int | None = None
) -> Photo:
    """Decode a photo. A JPEG is decoded at the smallest scale that still covers `at_least`.

    `bit_depth` says how many bits a 16-bit file really uses.
    """
    with open_image(source) as image:
        return decode(image, source, at_least, bit_depth)


def decode(
    image: Image.Image,
    source: Path | bytes,
    at_least: Size | None = None,
    bit_depth: int | None = None,
) -> Photo:
    """As `read_photo`, within the block that opened `source` as `image`."""
    refuse_stack(image)
    deep = _has_16_bits(image)
    size = upright_size(image)
    if deep:
        image.load()  # Pillow notices a truncated file, where OpenCV may not.
        return _from_16_bits(source, size, bit_depth)
    if image.mode in ("I", "F"):
        raise OSError(0, "32-bit pixels have no fixed range. Save it as 8 or 16 bits.")
    if at_least:
        wanted = at_least[::-1] if _is_on_its_side(image) else at_least
        _draft(image, wanted)
    decoded = _strict_jpeg(source, image) if image.format in ("JPEG", "MPO") else None
    if decoded is None:
        ImageOps.exif_transpose(image, in_place=True)
        return Photo(_as_rgb(image), size)
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        stored = Image.fromarray(decoded)
        stored.info = image.info
        decoded = np.asarray(ImageOps.exif_transpose(stored))
    return Photo(decoded, size)


def _content(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _strict_jpeg(source: Path | bytes, image: Image.Image) -> Rgb | None:
    """Pillow would fill a damaged JPEG's gaps with grey. None leaves a sound file to Pillow."""
    content = _content(source)
    try:
        rgb = simplejpeg.decode_jpeg(content, min_width=image.width, min_height=image.height)
    except ValueError as error:
        if _JPEG_DAMAGE.search(str(error)):
            raise
        return None
    return rgb if image.mode != "CMYK" and rgb.shape[1::-1] == image.size else None


def _draft(image: Image.Image, wanted: Size) -> None:
    # A scale that does not divide the sides would round them up, and so shift the mask.
    for scale in (8, 4, 2):
        width, height = image.width / scale, image.height / scale
        if width % 1 == height % 1 == 0 and width >= wanted[0] and height >= wanted[1]:
            image.draft(None, (int(width), int(height)))
            return


def _has_16_bits(image: Image.Image) -> bool:
    if image.format == "PPM":
        return image.mode == "I"
    return image.format in ("PNG", "TIFF") and ";16" in str(image.tile[0].args)  # type: ignore[attr-defined]


def _as_rgb(image: Image.Image) -> Rgb:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        screen = ImageCms.createProfile("sRGB")
        try:
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), screen, outputMode="RGB"
            )
        except ImageCms.PyCMSError as error:
            raise OSError(f"colour profile: {error}") from None
        return np.asarray(converted)
    rgb = np.empty((image.height, image.width, 3), np.uint8)
    unseen = np.zeros(rgb.shape[:2], bool) if image.has_transparency_data else None
    # In strips, because converting a huge image whole holds it several times over.
    for top in range(0, image.height, rows := _STRIP_PIXELS // image.width + 1):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels = np.asarray(strip.convert("RGB" if unseen is None else "RGBA"))
        rgb[top : top + rows] = pixels[..., :3]
        if unseen is not None:
            unseen[top : top + rows] = pixels[..., 3] == 0
    # What lies under a cut-out is unseen. All-zero alpha is only a camera's padding byte.
    if unseen is not None and not unseen.all():
        np.copyto(rgb, 255, where=unseen[..., None])
    return rgb


def _from_16_bits(source: Path | bytes, size: Size, bit_depth: int | None) -> Photo:
    # Pillow keeps only the high byte of 16-bit colour.
    content = _content(source)
    bgr = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if bgr is None or bgr.dtype != np.uint16:
        raise OSError(0, "only unsigned 16-bit pixels can be read")
    rgb, doubt = to_8_bits(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), bit_depth)
    return Photo(rgb, size, doubt)


def to_8_bits(pixels: Array, bit_depth: int | None) -> tuple[Rgb, str | None]:
    """Scale uint16 pixels, and say so where their range belies the depth."""
    top, full = int(pixels.max()), 2 ** (bit_depth or 16) - 1
    doubt = None
    if top > full:
        doubt = f"values reach {top}, more than --bit-depth {bit_depth} can hold"
    elif bit_depth is None and 0 < top < 2**14:
        doubt = (
            f"this 16-bit image reaches only {top}, so it may hold 10, 12 or 14-bit data: "
            "give the bit depth with --bit-depth"
        )
    return cv2.convertScaleAbs(pixels, alpha=255 / full), doubt
