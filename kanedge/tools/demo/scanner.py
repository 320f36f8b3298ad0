"""A synthetic scanner's screen: a banner, settings, a depth scale, and a scan that sways."""

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Mask, Rgb
from kanedge.data.synthetic.scans import draw_scan
from kanedge.io.resize import part
from kanedge.tasks.prompted.boxes import box_around

SCREEN, RATE, PERIOD = (1280, 720), 30, 120
"""Its size, its frames a second, and the frames after which the sway repeats."""
_AREA = (300, 100, 980, 660)
_SWAY = (40, 12)
_GREY = (190, 190, 190)


class SyntheticScanner:
    """`depth_mm` is what its scale says. The same picture fills the scan at any depth."""

    def __init__(self, seed: int = 1, depth_mm: int = 40, area: Box = _AREA) -> None:
        self.area, self.size = area, (area[2] - area[0], area[3] - area[1])
        self.depth_mm, self.mm_per_px = depth_mm, depth_mm / self.size[1]
        self.scale_line = (area[2] + 24.0, area[1] + 0.5, area[2] + 24.0, area[3] + 0.5)
        rng, wider = np.random.default_rng(seed), np.add(self.size, np.multiply(_SWAY, 2))
        self._tissue, self._lesion = draw_scan((int(wider[0]), int(wider[1])), rng)
        grains = rng.normal(0, 9, (5, *self.size[::-1])).astype(np.float32)
        self._noise = [
            np.dstack([cv2.GaussianBlur(g, (0, 0), 0.8)] * 3).astype(np.int8) for g in grains
        ]
        self._furniture = self._banner_and_scale(depth_mm)

    def _banner_and_scale(self, depth_mm: int) -> Rgb:
        screen = np.zeros((*SCREEN[::-1], 3), np.uint8)
        screen[:56] = (34, 56, 88)
        texts = [("DRAWN, Scan   DEMO-1   Not a real patient", 24, 36), ("Breast  L12-5", 1080, 36)]
        settings = ("2D", "12 MHz", "Gain 54", f"{depth_mm / 10:.1f} cm")
        texts += [(text, 24, 130 + 32 * row) for row, text in enumerate(settings)]
        x = int(self.scale_line[0])
        for mm in range(0, depth_mm + 1, 5):
            y = self.area[1] + round(mm / self.mm_per_px)
            cv2.line(screen, (x - 4, y), (x + (4 if mm % 10 else 10), y), _GREY, 2)
            texts += [] if mm % 10 else [(str(mm // 10), x + 20, y + 6)]
        for text, *at in texts:
            cv2.putText(screen, text, at, cv2.FONT_HERSHEY_SIMPLEX, 0.6, _GREY, 1, cv2.LINE_AA)
        return screen

    def _swayed(self, image: Array, index: int) -> Array:
        turn = 2 * np.pi * index / PERIOD
        x, y = round(_SWAY[0] * (1 + np.sin(turn))), round(_SWAY[1] * (1 + np.sin(2 * turn)))
        return part(image, (x, y, x + self.size[0], y + self.size[1]))

    def scan(self, index: int) -> Rgb:
        noise = self._noise[index % len(self._noise)]
        return cv2.add(self._swayed(self._tissue, index), noise, dtype=cv2.CV_8U)

    def lesion(self, index: int) -> Mask:
        """In the scan's pixels."""
        return self._swayed(self._lesion, index)

    def box(self, index: int) -> Box:
        """As a hand would draw it."""
        x0, y0, x1, y1 = box_around(self.lesion(index))
        return x0 - 12, y0 - 12, x1 + 12, y1 + 12

    def screen(self, index: int) -> Rgb:
        screen = self._furniture.copy()
        part(screen, self.area)[:] = self.scan(index)
        return screen
