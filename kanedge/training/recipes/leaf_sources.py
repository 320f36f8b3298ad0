"""What `leaf` needs beyond its three sets: leaves in clutter, field leaves, and empty frames."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.data.synthetic.leaves import LEAF, LESION, draw_leaves
from kanedge.data.synthetic.lesions import paint_lesions
from kanedge.data.synthetic.scenery import scenery
from kanedge.data.synthetic.texture import blend, colour, developed, noise
from kanedge.io.resize import squash
from kanedge.tasks.images.augment import relight, squash_labels, vary_photo, warp
from kanedge.tasks.images.folders import synthetic_scene
from kanedge.tasks.images.sources import any_of
from kanedge.training.sources import Source, allowed_classes

_SIZE: Size = (256, 256)
_PHOTO: Size = (320, 320)
_EXACT = allowed_classes([0, LEAF, LESION], 3)
_SYNTHETIC = 400
_TISSUE = 4  # The code of a pixel that is leaf or lesion.
_SPOT = 7  # How much redder than its surroundings, in CIELAB.


def with_foliage(photos: Source, plain_ground: bool) -> Source:
    """No field photo has its leaves labelled, so a colour rule settles the plain cases.

    Green that is in focus or beside a lesion is part of a leaf. With `plain_ground`, colours that
    no healthy leaf has are background, away from lesions. The teacher labels the rest.
    """

    @cache
    def labelled(index: int) -> tuple[Rgb, Mask]:
        rgb, codes = photos.read(index, np.random.default_rng(0))
        hue, saturation, value = cv2.split(cv2.cvtColor(cv2.blur(rgb, (3, 3)), cv2.COLOR_RGB2HSV))
        green = (hue >= 30) & (hue <= 85) & (saturation > 45) & (value > 45)
        detail = cv2.blur(np.abs(cv2.Laplacian(rgb[..., 1], cv2.CV_32F)), (15, 15))
        near = cv2.dilate(codes, np.ones((21, 21), np.uint8)) > 0
        leaf = cv2.erode((green & (near | (detail > 3))).view(np.uint8), np.ones((3, 3), np.uint8))
        alien = (hue < 18) | (hue > 105) | (saturation < 15) | (value < 20)
        ground = cv2.erode((alien & ~near & plain_ground).view(np.uint8), np.ones((5, 5), np.uint8))
        choices = [codes, np.full_like(codes, 2), np.full_like(codes, 3)]
        return rgb, np.select([codes > 0, leaf > 0, ground > 0], choices, np.uint8(0))

    allowed = photos.allowed.copy()
    allowed[2], allowed[3] = allowed[0] & ~_EXACT[0], _EXACT[0]
    return replace(photos, read=lambda index, _: labelled(index), allowed=allowed)


def favouring_lesions(source: Source) -> Source:
    """Draw the more diseased leaves more often: most coffee leaves show very little disease."""
    rng = np.random.default_rng(0)
    areas = np.array([np.mean(source.read(i, rng)[1] == LESION) for i in range(source.count)])
    odds = areas + 0.4 * areas.mean()

    def read(_: int, rng: Generator) -> tuple[Rgb, Mask]:
        return source.read(int(rng.choice(source.count, p=odds / odds.sum())), rng)

    return replace(source, read=read)


def _is_tissue(labels: Mask) -> Array:
    return (labels == LEAF) | (labels == LESION)


def _made_by(read: Callable[[Generator], tuple[Rgb, Mask]], share: float) -> Source:
    return Source(_SYNTHETIC, lambda _, rng: read(rng), _EXACT, share, vary_in_field)


def _hue_rotation(radians: float) -> Array:
    """The matrix that turns RGB about the grey axis."""
    return cv2.Rodrigues(np.full(3, radians / 3**0.5))[0]


def vary_in_field(rgb: Rgb, labels: Mask, size: Size, rng: Generator) -> tuple[Rgb, Mask]:
    """Also another crop's green, and the shade of other leaves."""
    rgb, labels = vary_photo(rgb, labels, size, rng)
    if rng.random() < 0.3:
        rgb = cv2.transform(rgb, _hue_rotation(rng.normal(0, 0.1)))
    if rng.random() < 0.15:
        field = noise(size, rng.uniform(50, 160), rng) + 0.08 * noise(size, 20, rng)
        shade = (field * rng.uniform(0.7, 5)).clip(0, 1)[..., None]
        dark = rng.uniform(0.3, 0.6) * np.array([1, 0.97, rng.uniform(0.8, 1)])
        rgb = developed(rgb * (np.float32(rng.uniform(1, 1.3)) - shade * dark.astype(np.float32)))
    return rgb, labels


def _shading(value: Array, sigma: float) -> Array:
    """How much brighter each pixel is than its surroundings, in standard deviations."""
    small = cv2.resize(value, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
    around = cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / 4), value.shape[::-1])
    return (lighter := value - around) / (lighter.std() + 1)


def _other_green(rgb: Rgb, labels: Mask, rng: Generator) -> Rgb:
    hue, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV).astype(np.float32))
    green = cv2.inRange(hue, np.array(28), np.array(90)) * (labels != LESION)
    green = cv2.blur(green, (5, 5)) / np.float32(255)
    drift, gloss = (noise(_PHOTO, 25 * 8 ** rng.random(), rng) for _ in range(2))
    # Young and sunlit tissue is yellower than the rest of its leaf, and of the plant.
    lit = _shading(value, rng.uniform(6, 60))
    yellowing = rng.uniform(0, 7) * drift + rng.uniform(0, 6) * lit
    wanted = (rng.triangular(26, 33, 70) - yellowing).clip(rng.uniform(24, 29), 85)
    hue += green * rng.uniform(0.5, 1) * (wanted - hue)
    # Light that a leaf reflects follows its folds, and has no colour.
    sheen = green * (rng.uniform(0, 0.25) * gloss + rng.uniform(-0.05, 0.15) * lit).clip(0, 0.5)
    saturation *= (1 - sheen) * (1 + green * rng.triangular(-0.8, 0, 0.3))
    relief = rng.uniform(0, 0.12) * _shading(value, rng.uniform(2, 8)) + 0.008 * yellowing
    value *= (1 + sheen / 2) * (1 + green * (rng.uniform(-0.4, 0.2) + relief))
    rgb = cv2.cvtColor(developed(cv2.merge([hue, saturation, value])), cv2.COLOR_HSV2RGB)
    if rng.random() < 0.5:
        return rgb
    # Low sun is warm and the sky is cool, and each lights its own side of a leaf.
    warmth = rng.normal(0.02, 0.05) + rng.uniform(0, 0.05) * gloss + rng.uniform(0, 0.04) * lit
    return developed(rgb * cv2.merge([1 + warmth, np.ones_like(warmth), 1 - warmth]))


def in_other_greens(photos: Source, chance: float) -> Source:
    """Another crop's healthy tissue: olive, pale, bluish or glossy, and never evenly so."""

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = photos.read(index, rng)
        if rng.random() > chance:
            return rgb, labels
        rgb, labels = squash(rgb, _PHOTO), squash_labels(labels, _PHOTO)
        return _other_green(rgb, labels, rng), labels

    return replace(photos, read=read)


def trimmed(coarse: Source) -> Source:
    """Loose outlines take in plain green tissue, and would teach that any pale patch is disease."""

    @cache
    def labelled(index: int) -> tuple[Rgb, Mask]:
        rgb, labels = coarse.read(index, np.random.default_rng(0))
        green = cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), (28, 45, 45), (85, 255, 255))
        redness = cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)[..., 1], (2, 2))
        spots = cv2.morphologyEx(redness, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8)) > _SPOT
        plain = cv2.erode(green * ~spots, np.ones((7, 7), np.uint8)) > 0
        return rgb, np.where(plain & (labels == LESION), np.uint8(_TISSUE), labels)

    allowed = coarse.allowed.copy()
    allowed[_TISSUE] = ~_EXACT[0]
    return replace(coarse, read=lambda index, _: labelled(index), allowed=allowed)


def in_leaf_colours(scenes: Source, chance: float) -> Source:
    """Green, yellow or brown scenes, so that colour alone does not make a leaf."""

    def read(index: int, rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = scenes.read(index, rng)
        if rng.random() > chance:
            return rgb, labels
        turn = _hue_rotation(rng.normal(0, 0.8))
        kept = rng.uniform(0.3, 1.2)
        tint = colour((30, 150), (0.1, 0.6), (1, 1), rng)[:, None]
        return cv2.transform(rgb, 1.1 * tint / 255 * (kept * turn + (1 - kept) / 3)), labels

    return replace(scenes, read=read)


def bare_ground(share: float) -> Source:
    """Synthetic soil, sky, walls and equipment."""

    def read(index: int, _: Generator) -> tuple[Rgb, Mask]:
        return synthetic_scene(index), np.zeros(_SIZE[::-1], np.uint8)

    return Source(_SYNTHETIC, read, _EXACT, share, diseased=False, familiar=None)


def _transplanted(
    rgb: Rgb, tissue: Array, donors: Sequence[Source], rng: Generator
) -> tuple[Rgb, Array]:
    """A real leaf's lesions, with what lies just around them, as bright as this leaf is."""
    size = rgb.shape[1], rgb.shape[0]
    donor, labels = warp(*any_of(donors, rng), size, np.exp(rng.uniform(-0.6, 0.5)), 0.2, rng, True)
    spots, leaf = labels == LESION, labels == LEAF
    if not leaf.any() or not tissue.any():
        return rgb, spots & False
    own, other = (
        np.add(cv2.mean(a, b.view(np.uint8))[:3], 8) for a, b in ((rgb, tissue), (donor, leaf))
    )
    gain = ((own / other) ** 0.35 * (own.sum() / other.sum()) ** 0.3).astype(np.float32)
    cover = 1.8 * cv2.GaussianBlur(spots.astype(np.float32), (0, 0), rng.uniform(1, 3))
    cover = np.maximum(cover, spots) * (tissue & (spots | leaf))
    return developed(
        blend(rgb.astype(np.float32), donor * gain, cv2.blur(cover, (3, 3)))
    ), spots & tissue


def infected(healthy: Sequence[Source], donors: Sequence[Source], share: float) -> Source:
    """Healthy photos with lesions added, so that only the lesions tell the two apart."""

    def read(rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = any_of(healthy, rng)
        if rng.random() < 0.5:
            rgb, spots = _transplanted(rgb, labels == LEAF, donors, rng)
        else:
            rgb, spots = paint_lesions(rgb, labels == LEAF, rng)
        return rgb, np.where(spots, np.uint8(LESION), labels)

    return replace(_made_by(read, share), pooled=False)


def _stretched(rgb: Rgb, labels: Mask, rng: Generator) -> tuple[Rgb, Mask]:
    """A strip of a leaf, drawn out until its veins run lengthwise, as a cereal's do."""
    rows = np.flatnonzero(_is_tissue(labels).any(1))
    height = max(4, int(len(labels) * np.exp(rng.uniform(-2.5, 0))))
    top = max(0, int(rng.choice(rows)) - height // 2) if rows.size else 0
    size = int(_SIZE[0] * np.exp(rng.uniform(-2, 0.4))), 2 * _SIZE[1]
    rgb, labels = (
        squash(rgb[top : top + height], size),
        squash_labels(labels[top : top + height], size),
    )
    veins = 1 + rng.uniform(0.01, 0.08) * noise((size[0], 1), rng.uniform(1, 8), rng)[..., None]
    rgb, spots = developed(rgb * veins), labels == LESION
    if rng.random() < 0.6:
        rgb, spots = paint_lesions(rgb, labels == LEAF, rng, np.pi / 2)
    return rgb, np.where(spots, np.uint8(LESION), labels)


def _lay(picture: Rgb, mask: Mask, leaf: tuple[Rgb, Mask], matrix: Array) -> None:
    rgb = cv2.warpAffine(leaf[0], matrix, _SIZE)
    labels = cv2.warpAffine(leaf[1], matrix, _SIZE, flags=cv2.INTER_NEAREST)
    # Trimming the rim keeps the old backdrop from outlining the leaf.
    cover = cv2.erode((labels > 0).view(np.uint8), np.ones((3, 3), np.uint8))
    soft = cv2.GaussianBlur(cover.astype(np.float32), (3, 3), 0.6)
    picture[:] = cv2.blendLinear(rgb, picture, soft, 1 - soft)
    np.copyto(mask, labels, where=cover > 0)


def pasted(
    leaves: Sequence[Source], grounds: Sequence[Source], narrow: bool, share: float
) -> Source:
    """Real leaves, cut out and laid on other ground. Narrow ones stand in for cereals."""

    def read(rng: Generator) -> tuple[Rgb, Mask]:
        ground, labels = any_of(grounds, rng)
        picture, mask = squash(ground, _SIZE).copy(), squash_labels(labels, _SIZE)
        if rng.random() < 0.25:  # A sheet of paper or a bench.
            picture[:], mask[:] = rng.uniform(30, 245) + rng.uniform(-10, 10, 3), 0
        elif rng.random() < 0.3:
            picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(1, 4))
        count = int(rng.choice([1, 1, 1, 2, 4]))
        for _ in range(count):
            rgb, labels = any_of(leaves, rng)
            if narrow:
                rgb, labels = _stretched(rgb, labels, rng)
            else:
                size = (round(_SIZE[0] * rng.uniform(0.4, 1.3) / count**0.3),) * 2
                rgb, labels = squash(rgb, size), squash_labels(labels, size)
                if rng.random() < 0.3:
                    rgb, spots = paint_lesions(rgb, labels == LEAF, rng)
                    labels[spots] = LESION
            middle = np.array(labels.shape[::-1]) / 2
            matrix = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), 1)
            matrix[:, 2] += _SIZE * (0.5 + rng.uniform(-1, 1, 2) * min(0.15 * count, 0.4)) - middle
            _lay(picture, mask, (relight(rgb, rng), labels), matrix)
        return picture, mask

    return _made_by(read, share)


def cut_out(photos: Sequence[Source], outlines: Sequence[Source]) -> Source:
    """The middle of a field photo, in the shape of a leaf that was photographed alone.

    Each set of photos has a ground of its own, which would otherwise tell whether it is diseased.
    """

    def read(rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = warp(*any_of(photos, rng), _SIZE, rng.uniform(1, 1.7), 0.05, rng, True)
        outline = squash_labels(any_of(outlines, rng)[1], _SIZE)
        return rgb, labels * (outline > 0)

    return _made_by(read, 1)


def close_ups(photos: Sequence[Source], share: float) -> Source:
    """A small part of a leaf that fills the frame, more often a part with a lesion."""

    def read(rng: Generator) -> tuple[Rgb, Mask]:
        rgb, labels = any_of(photos, rng)
        spots = np.flatnonzero(labels == LESION)
        places = spots if spots.size and rng.random() < 0.8 else np.flatnonzero(labels == LEAF)
        centre = divmod(int(rng.choice(places)), labels.shape[1]) if places.size else (0, 0)
        side = (np.array(labels.shape) * rng.uniform(0.2, 0.5)).astype(int) + 1
        top, left = (
            (centre - side * rng.uniform(0.2, 0.8, 2)).clip(0, labels.shape - side).astype(int)
        )
        part = np.s_[top : top + side[0], left : left + side[1]]
        return cv2.resize(rgb[part], _SIZE), squash_labels(labels[part], _SIZE)

    return _made_by(read, share)


def synthetic_leaves(share: float) -> Source:
    @cache
    def drawn(index: int) -> tuple[Rgb, Mask]:
        rng = np.random.default_rng([2, index])
        count = int(rng.choice([1, 1, 1, 2, 3]))
        severities = [0.0 if rng.random() < 0.3 else 35 * rng.random() ** 2 for _ in range(count)]
        size = (int(rng.choice([256, 340])) if count == 1 else 170 * count, 256)
        return draw_leaves(size, severities, rng, scenery(size, rng))

    return Source(_SYNTHETIC, lambda index, _: drawn(index), _EXACT, share)
