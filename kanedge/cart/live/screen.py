"""What a source's frames have in common: where the scan lies in them, and at what scale."""

from collections.abc import Sequence

import cv2
import numpy as np

from kanedge.arrays import Array, Box, Rgb
from kanedge.cart.live.calibration import Calibrating, Line, ScreenCalibration
from kanedge.cart.live.frames import RawFrame, View
from kanedge.cart.live.scan_area import ScanArea
from kanedge.errors import InputError
from kanedge.io.resize import part
from kanedge.metrics.scale import Region


class Screen:
    def __init__(self, fixed_area: Box | None) -> None:
        self._fixed, self._found = fixed_area, ScanArea()
        self._kind: object = None
        self._last: tuple[Rgb, Array, Box] | None = None
        self._calibrating: Calibrating | None = None
        self._calibration: ScreenCalibration | None = None
        self.scale_state = "none"
        """none, calibrated, lapsed, or sent: the images carry their own."""

    def lapse(self) -> None:
        """Also when frames were missed, since the depth may have changed unseen."""
        self.scale_state = "lapsed" if self._calibration or self.scale_state == "lapsed" else "none"
        self._calibration = self._calibrating = self._last = None

    def forget_calibration(self) -> None:
        self.lapse()
        self.scale_state = "none"

    def _area(self, raw: RawFrame, grey: Array) -> Box:
        height, width = grey.shape
        if raw.pose:
            return 0, 0, width, height
        if self._fixed and (self._fixed[2] > width or self._fixed[3] > height):
            raise InputError(f"--scan-area does not fit the video's {width}x{height} frames")
        if area := self._fixed or (self._found.box if self._found.showing else None):
            return area
        raise InputError("no scan is on the scanner's screen. If there is one, give --scan-area.")

    def scan(self, raw: RawFrame) -> tuple[View, bool]:
        """The cropped scan, and whether its geometry differs from the last one's."""
        screen = raw.screen()
        grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY)
        changed = (kind := (raw.source, grey.shape)) != self._kind
        if changed:
            self._kind, self._found = kind, ScanArea()
        # In an area that was given, the search only guards the calibration.
        searched = part(grey, self._fixed) if self._fixed else grey
        moved = not raw.pose and searched.size > 0 and self._found.moved(searched, raw.arrived)
        changed |= moved and not self._fixed
        self._last = None
        if (
            changed
            or moved
            or raw.scale
            or (self._calibration and not self._calibration.holds(grey))
        ):
            self.lapse()
        if self._calibrating:
            self._calibrating.see(grey)
        area = self._area(raw, grey)
        self._last, regions = (screen, grey, area), []
        if raw.scale:
            self.scale_state = "sent"
        if scale := raw.scale or (self._calibration.scale if self._calibration else None):
            regions.append(Region((0, 0, area[2] - area[0], area[3] - area[1]), scale))
        rgb = np.ascontiguousarray(part(screen, area))
        view = View(rgb, tuple(regions), raw.arrived, raw.pose, grey, self.scale_state)
        return view, changed

    def begin_calibration(self) -> Rgb:
        """The whole screen, on which to mark the scale."""
        if not self._last:
            raise InputError("there is no picture to calibrate on")
        if self.scale_state == "sent":
            raise InputError("these images carry their own scale")
        rgb, grey, area = self._last
        self._calibrating = Calibrating(grey, area)
        return rgb

    def calibrate(self, lines: Sequence[Line]) -> None:
        calibration = self._calibrating.finish(lines) if self._calibrating else None
        if not (calibration and self._last and calibration.holds(self._last[1])):
            raise InputError("the scanner's screen has changed. Cancel, and calibrate again.")
        self._calibration, self._calibrating, self.scale_state = calibration, None, "calibrated"
