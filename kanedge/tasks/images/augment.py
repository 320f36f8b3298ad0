"""Random changes of pose, light and sharpness for training."""

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.io.resize import squash

_ROTATIONS = (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)


def squash_labels(labels: Mask, size: Size) -> Mask:
    return cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)


def warp(
    rgb: Rgb, labels: Mask, size: Size, zoom: float, shift: float, rng: Generator, mirror: bool
) -> tuple[Rgb, Mask]:
    """Turn, stretch, zoom and shift into `size`. Beyond the edge is a mirror image, or zeros."""
    angle, stretch = rng.uniform(0, 2 * np.pi), np.exp(rng.normal(0, 0.12))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    source, target = np.array(labels.shape[::-1]), np.array(size)
    linear = np.diag(target * zoom * [stretch, 1 / stretch]) @ turn @ np.diag(1 / source)
    centre = (target - 1) / 2 + rng.uniform(-shift, shift, 2) * target
    matrix = np.column_stack([linear, centre - linear @ (source - 1) / 2])
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
    return (
        cv2.warpAffine(rgb, matrix, size, flags=cv2.INTER_LINEAR, borderMode=border),
        cv2.warpAffine(labels, matrix, size, flags=cv2.INTER_NEAREST, borderMode=border),
    )


def turned(image: Array, turns: int, flipped: bool) -> Array:
    """After quarter turns anticlockwise. NumPy would copy a colour image a byte at a time."""
    if turns:
        image = cv2.rotate(image, _ROTATIONS[turns - 1])
    return cv2.flip(image, 0) if flipped else image


def repose(rgb: Rgb, labels: Mask, size: Size, rng: Generator) -> tuple[Rgb, Mask]:
    turns, step = int(rng.integers(4)), rng.choice([1, -1])
    rgb, labels = (turned(image, turns, flipped=step < 0) for image in (rgb, labels))
    # Warping softens detail, so many images go through just as they will on the device.
    if rng.random() < 0.55:
        return squash(rgb, size), squash_labels(labels, size)
    return warp(rgb, labels, size, np.exp(rng.uniform(-0.25, 0.4)), 0.12, rng, mirror=True)


def vary_photo(rgb: Rgb, labels: Mask, size: Size, rng: Generator) -> tuple[Rgb, Mask]:
    rgb, labels = repose(rgb, labels, size, rng)
    return relight(rgb, rng), labels


def relight(rgb: Rgb, rng: Generator) -> Rgb:
    """Hue moves only through white balance, because colour is how disease shows."""
    strength = rng.choice([0.15, 0.6, 1.3], p=[0.5, 0.35, 0.15])
    gain = np.exp(strength * (rng.normal(0, 0.16) + rng.normal(0, 0.04, 3)))
    gamma, lift = np.exp(rng.normal(0, 0.14 * strength)), rng.normal(0, 6 * strength)
    curve = 255 * np.linspace(0, 1, 256)[:, None] ** gamma * gain + lift
    rgb = cv2.LUT(rgb, curve.clip(0, 255).round().astype(np.uint8)[None])
    saturation = np.exp(rng.normal(0, 0.15 * strength))
    rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
    if rng.random() < 0.05:
        rgb = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.2))
    if rng.random() < 0.08:
        noise = rng.standard_normal(rgb.shape, np.float32) * rng.uniform(1, 8)
        rgb = (rgb + noise).clip(0, 255).astype(np.uint8)
    return rgb
