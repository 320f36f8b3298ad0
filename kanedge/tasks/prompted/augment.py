"""Random changes that leave a grey scan plausible: the probe stays at the top."""

import string
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from kanedge.arrays import Array, Mask, Rgb, Size
from kanedge.io.resize import part, squash
from kanedge.tasks.images.augment import squash_labels
from kanedge.tasks.prompted.boxes import hand_box, with_clicks
from kanedge.tasks.prompted.prompts import Prompt, prompts, view, window
from kanedge.tasks.prompted.spec import PromptedSpec

_CAPTION_LETTERS = string.ascii_uppercase + string.digits + "   ++xx.."


def _restyled(grey: Array, rng: Generator) -> Array:
    """With another scanner's tone curve, speckle and captions."""
    size = np.array(grey.shape[::-1])
    steps = np.cumsum(np.exp(rng.normal(0, 0.35, 5)))
    curve = np.interp(range(256), np.linspace(0, 255, 6), [0, *steps / steps[-1]])
    black = rng.choice([0, rng.uniform(0, 60)])
    grey = cv2.LUT(grey, (black + (rng.uniform(200, 255) - black) * curve).astype(np.uint8))
    if rng.random() < 0.4:  # Coarser speckle, which is wider than it is deep.
        grain = rng.standard_normal((size / rng.uniform((2, 1), (6, 2.5))).astype(int)[::-1])
        speckle = 1 + rng.uniform(0.05, 0.25) * cv2.resize(grain.astype(np.float32), tuple(size))
        grey = (grey * speckle).clip(0, 255).astype(np.uint8)
    for _ in range(rng.choice([0, 1, 2, 5])):
        words = "".join(
            rng.choice(list(_CAPTION_LETTERS), rng.choice([1, int(rng.integers(3, 14))]))
        )
        scale = size[0] / 256 * rng.uniform(0.25, 0.55)
        at, white = rng.integers(size).tolist(), rng.uniform(150, 255)
        cv2.putText(grey, words, at, cv2.FONT_HERSHEY_SIMPLEX, scale, white, 1, cv2.LINE_AA)
    return grey


def _with_margins(grey: Array, labels: Mask, rng: Generator) -> tuple[Array, Mask]:
    """Shrunk into a black screen of the same size."""
    size = np.array(grey.shape[::-1])
    inner = (size * np.minimum(rng.uniform(0.55, 1.2, 2), 1)).astype(int)
    left, top = ((size - inner) * rng.uniform(0.2, 0.8, 2)).astype(int).tolist()
    right, bottom = (size - inner - (left, top)).tolist()
    grey, labels = squash(grey, tuple(inner)), squash_labels(labels, tuple(inner))
    margins = (top, bottom), (left, right)
    return np.pad(grey, margins), np.pad(labels, margins)


@dataclass(frozen=True)
class Changes:
    degrees: float = 20
    zoom: tuple[float, float] = (0.7, 1.3)
    gamma: tuple[float, float] = (0.55, 1.7)
    brightness: float = 0.08
    noise: tuple[float, float] = (0.003, 0.06)
    """Its standard deviation, where white is 1."""
    screens: float = 0
    """How often a frame gets another scanner's screen: its tone curve, margins and captions."""

    def bend(self, grey: Array, labels: Mask, size: Size, rng: Generator) -> tuple[Array, Mask]:
        """Mirror, turn, stretch, zoom and ripple a frame into `size`."""
        angle = np.radians(rng.uniform(-self.degrees, self.degrees))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        stretch, source = np.exp(rng.normal(0, 0.1)), np.array(labels.shape[::-1])
        linear = turn * [rng.choice([-1, 1]) * stretch, 1 / stretch] / rng.uniform(*self.zoom)
        # Resizing samples cell centres, and repeats the outermost. A spare ring is cut off again.
        cell = np.array(size) // 6 + 1
        along = np.outer(cell / size, np.arange(8) - 0.5) - 0.5
        nodes = np.stack(np.meshgrid(*along), 2)
        nodes += rng.normal(0, rng.uniform(0, 0.015), nodes.shape) + rng.uniform(-0.06, 0.06, 2)
        places = (nodes * source) @ linear.T + (source - 1) / 2
        places = cv2.resize(places.astype(np.float32), tuple(8 * cell))
        places = part(places, (*cell, *(cell + size)))
        return (
            cv2.remap(grey, places, None, cv2.INTER_LINEAR),
            cv2.remap(labels, places, None, cv2.INTER_NEAREST),
        )

    def retone(self, grey: Array, rng: Generator) -> Array:
        """Another scanner's gain, contrast, sharpness and noise."""
        scan: Array = grey.astype(np.float32) / 255
        if rng.random() < 0.4:
            blurred = cv2.GaussianBlur(scan, (0, 0), rng.uniform(0.6, 1.8))
            scan = (scan + rng.uniform(-1.2, 1) * (blurred - scan)).clip(0, 1)
        scan = cv2.pow(scan, float(np.exp(rng.uniform(*np.log(self.gamma)))))
        shade = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.08, (3, 3))).astype(np.float32)
        scan = scan * cv2.resize(shade, scan.shape[::-1]) + rng.uniform(-1, 1) * self.brightness
        if rng.random() < 0.5:
            grain = rng.standard_normal(np.array(scan.shape) // rng.integers(1, 4), np.float32)
            strength = float(np.exp(rng.uniform(*np.log(self.noise))))
            scan += strength * cv2.resize(grain, scan.shape[::-1])
        return (255 * scan).clip(0, 255).astype(np.uint8)

    def frame(self, rgb: Rgb, labels: Mask, size: Size, rng: Generator) -> tuple[Rgb, Mask]:
        grey, labels = self.bend(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), labels, size, rng)
        grey = self.retone(grey, rng)
        if self.screens and rng.random() < self.screens:
            grey = _restyled(grey, rng)
            if rng.random() < 0.5:
                grey, labels = _with_margins(grey, labels, rng)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), labels

    def prompted(
        self, grey: Array, lesion: Array, spec: PromptedSpec, rng: Generator
    ) -> tuple[Rgb, Mask]:
        """A view with a box, and at times clicks, and the lesion's mask at the view's size."""
        size = lesion.shape[1], lesion.shape[0]
        bent, moved = self.bend(grey, lesion.view(np.uint8), size, rng)
        if np.count_nonzero(moved) > 0.4 * np.count_nonzero(lesion):
            grey, lesion = bent, moved.view(bool)
        prompt = Prompt(hand_box(lesion, rng))
        if rng.random() < 0.2:
            lesion, clicks = with_clicks(lesion, rng)
            prompt = prompts(size, prompt.box, clicks)[0]
        pixels = view(grey, prompt, spec)
        pixels[..., 0] = self.retone(pixels[..., 0], rng)
        if self.screens and rng.random() < self.screens:
            pixels[..., 0] = _restyled(pixels[..., 0], rng)
        inside = part(lesion, window(prompt, size, spec)).astype(np.float32)
        return pixels, (cv2.resize(inside, spec.size) > 0.5).view(np.uint8)


MILD = Changes(
    degrees=12, zoom=(0.75, 1.35), gamma=(0.7, 1.4), brightness=0.05, noise=(0.003, 0.03)
)
