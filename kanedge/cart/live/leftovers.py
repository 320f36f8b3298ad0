"""Knowing an earlier patient's picture again. A scanner that is frozen goes on showing it."""

from collections import deque

import cv2

from kanedge.arrays import Array, Rgb
from kanedge.cart.patients import Patient
from kanedge.tasks.images.texture import thumbnail

_DIFFERENT = 16  # grey levels
_STANDING = 3  # frames alike, which make a frozen picture


def glimpse(screen: Rgb) -> Array:
    """Too coarse to read a name in. It is of the whole screen, so the crop cannot alter it."""
    return cv2.cvtColor(thumbnail(screen), cv2.COLOR_RGB2GRAY)


def _alike(one: Array, other: Array) -> bool:
    """A clock or a pair of callipers makes no new picture."""
    differing = (cv2.absdiff(one, other) > _DIFFERENT).sum()
    return bool(differing < 0.02 * (one > _DIFFERENT).sum())


class Leftovers:
    def __init__(self) -> None:
        self._earlier: deque[tuple[tuple[str, str], Array]] = deque(maxlen=64)
        self._filed: deque[Array] = deque(maxlen=16)
        self._stood: deque[Array] = deque(maxlen=16)
        self._final: deque[Array] = deque(maxlen=1)
        self._repeats = 0

    def is_anothers(self, picture: Array, patient: Patient | None) -> bool:
        own = (patient.id, patient.name) if patient else None
        return any(who != own and _alike(picture, old) for who, old in self._earlier)

    def see(self, picture: Array) -> None:
        self._repeats = self._repeats + 1 if self._final and _alike(picture, self._final[0]) else 1
        self._final.append(picture)
        if self._repeats >= _STANDING and not (self._stood and _alike(picture, self._stood[-1])):
            self._stood.append(picture)

    def file(self, picture: Array) -> None:
        self._filed.append(picture)

    def end_visit(self, patient: Patient | None) -> None:
        for pictures in (self._stood, self._filed, self._final):
            if patient:
                self._earlier.extend(((patient.id, patient.name), one) for one in pictures)
            pictures.clear()
