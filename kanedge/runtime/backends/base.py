"""What every engine has, beside the predictor's `Backend` interface."""

from typing import Protocol

from kanedge.arrays import Array, Mask, Rgb


class BaseEngine:
    name: str
    passed_over: tuple[str, ...] = ()
    """Why each better back end was not used."""

    def logits(self, pixels: Rgb) -> Array:
        raise NotImplementedError


class Backend(Protocol):
    name: str

    def logits(self, pixels: Rgb) -> Array:
        """uint8 of the spec's shape, to float32 (classes, h, w) or the like. The caller owns it."""


def segment(backend: Backend, pixels: Rgb) -> tuple[Array, Mask | None]:
    """The logits, and the class mask at the model's size where the back end's graph makes one."""
    if hasattr(backend, "segment"):
        return backend.segment(pixels)
    return backend.logits(pixels), None
