"""Image files as cameras, phones and editors save them, read as upright 8-bit sRGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from kanedge.arrays import Array, Rgb, Size
from kanedge.errors import InputError
from kanedge.io import heif, jpeg, tiff
from kanedge.io.colours import ADOBE_RGB, ColourSpace, to_srgb

MAX_PIXELS = 150_000_000
_STRIP_PIXELS = 1 << 20
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"}
    | {".png", ".tif", ".tiff", ".webp", ".bmp", ".ppm", ".pgm"}
    | {".heic", ".heif", ".hif", ".avif"}
)
# Most are TIFFs, in which Pillow would find the preview and take it for the photo.
RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"})
RAW_REFUSAL = "a camera's raw file is not read. Export it as JPEG or TIFF."
OWN_MARK = "made by kanedge:"
"""Starts the comment in each image file that we write."""
_FORMATS = ("JPEG", "PNG", "TIFF", tiff.OtherTiff.format, "WEBP", "BMP", "PPM", "AVIF", "HEIF")
_JPEGS, _HEIFS = ("JPEG", "MPO"), ("AVIF", "HEIF")

pi_heif.register_heif_opener()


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
    if isinstance(source, Path) and source.suffix.lower() in RAW_SUFFIXES:
        raise InputError(f"{path}: {RAW_REFUSAL}")
    try:
        # Our own limit, below, is stricter than the one at which Pillow refuses.
        warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
        warnings.filterwarnings("ignore", "Corrupt EXIF")  # Said of a big-endian BigTIFF too.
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
        kinds = "JPEG, PNG, TIFF, HEIC, AVIF, WebP, BMP or PPM"
        filled = source.stat().st_size if isinstance(source, Path) else len(source)
        cause = f"not a readable {kinds} image" if filled else "the file is empty"
        raise InputError(f"{path}: {cause}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or f"damaged image ({str(error).strip()})"
        raise InputError(f"{path}: {cause}") from None


def is_photo(path: Path) -> bool:
    """By its content."""
    with suppress(InputError), open_image(path):
        return True
    return False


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
    # MPO and HEIF say which picture is the photo.
    if image.format not in ("MPO", "HEIF") and getattr(image, "is_animated", False):
        first = image.size, image.mode
        with suppress(SyntaxError):  # Pillow knows no mode for a GeoTIFF's mask.
            if image.format != tiff.OtherTiff.format:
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
    photo, space = _stored(image, source, at_least, bit_depth), _colour_space(image, source)
    doubt = photo.doubt or (space.doubt if isinstance(space, ColourSpace) else None)
    return Photo(to_srgb(photo.rgb, space), photo.size, doubt)


def _colour_space(image: Image.Image, source: Path | bytes) -> ColourSpace | bytes:
    if isinstance(profile := image.info.get("icc_profile"), bytes) and profile:
        return profile
    if image.format in _HEIFS:
        return heif.colour_space(_content(source))
    # A camera that is set to Adobe RGB embeds no profile, and says so by this tag.
    with suppress(LookupError, TypeError, ValueError, OSError, SyntaxError):
        index = image.getexif().get_ifd(ExifTags.IFD.Interop) if image.format in _JPEGS else {}
        if index.get(ExifTags.Interop.InteropIndex) == "R03":
            return ADOBE_RGB
    return ColourSpace()


def _stored(
    image: Image.Image, source: Path | bytes, at_least: Size | None, bit_depth: int | None
) -> Photo:
    """Upright, in the file's own colour space."""
    if image.format in _HEIFS and heif.is_zeroed(_content(source)):
        raise ValueError("a part of it is zeros")
    if tiff.is_of_jpegs(image) and tiff.has_damaged_jpeg(image, _content(source)):
        raise ValueError("a part of it is missing or zeros")
    if tiff.is_unusual(image):
        return _from_samples(*tiff.read(_content(source)), bit_depth)
    if _has_16_bits(image):
        return _from_samples(*_deep_samples(image, source), bit_depth)
    if image.mode == "F":
        raise OSError(0, "32-bit pixels have no fixed range. Save it as 8 or 16 bits.")
    size = upright_size(image)
    if at_least:
        wanted = at_least[::-1] if _is_on_its_side(image) else at_least
        _draft(image, wanted)
    decoded = _strict_jpeg(source, image) if image.format in _JPEGS else None
    if decoded is None:
        ImageOps.exif_transpose(image, in_place=True)
        return Photo(_as_rgb(image), size)
    return Photo(_upright(decoded, image.getexif().get(ExifTags.Base.Orientation, 1)), size)


def _upright(rgb: Rgb, orientation: int) -> Rgb:
    if orientation == 1:
        return rgb
    stored = Image.fromarray(rgb)
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    return np.asarray(ImageOps.exif_transpose(stored))


def _content(source: Path | bytes) -> bytes:
    return source.read_bytes() if isinstance(source, Path) else source


def _strict_jpeg(source: Path | bytes, image: Image.Image) -> Rgb | None:
    """Pillow would fill a damaged JPEG's gaps with grey. None leaves a sound file to Pillow."""
    rgb = jpeg.decode(_content(source), image.size)
    fits = rgb is not None and rgb.shape[1::-1] == image.size
    return rgb if fits and image.mode != "CMYK" else None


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
    return image.format == "PNG" and ";16" in str(image.tile[0].args)  # type: ignore[attr-defined]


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
    _whiten(rgb, unseen)
    return rgb


def _whiten(rgb: Rgb, unseen: Array | None) -> None:
    """What lies under a cut-out is unseen. All-zero alpha is only a camera's padding byte."""
    if unseen is not None and not unseen.all():
        np.copyto(rgb, 255, where=unseen[..., None])


def _deep_samples(image: Image.Image, source: Path | bytes) -> tuple[Array, Array | None, int]:
    """As `tiff.read`. Pillow keeps only the high byte of 16-bit colour."""
    image.load()  # Pillow notices a truncated file, where OpenCV may not.
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.frombuffer(_content(source), np.uint8), flags)
    if bgr is None or bgr.dtype != np.uint16:
        raise OSError(0, "only unsigned 16-bit pixels can be read")
    alpha = np.asarray(image.getchannel("A")) if "A" in image.getbands() else None
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), alpha, orientation


def _from_samples(
    samples: Array, alpha: Array | None, orientation: int, bit_depth: int | None
) -> Photo:
    rgb, doubt = to_8_bits(samples, bit_depth) if samples.itemsize == 2 else (samples.copy(), None)
    _whiten(rgb, None if alpha is None else alpha == 0)
    rgb = _upright(rgb, orientation)
    return Photo(rgb, (rgb.shape[1], rgb.shape[0]), doubt)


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
