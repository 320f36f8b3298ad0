"""The one interface to whatever runs a network."""

from kanedge.arrays import Array, Mask, Rgb


class Backend:
    name: str = ""
    fallback_reasons: tuple[str, ...] = ()
    """Why each back end that would have been preferred was not used."""
    was_named: bool = False
    """Whether the caller asked for this very one."""

    def logits(self, pixels: Rgb) -> Array:
        """uint8 `spec.shape` to float32 (planes, ...), the classes first. The caller owns it."""
        raise NotImplementedError

    def segment(self, pixels: Rgb) -> tuple[Array, Mask | None]:
        """The logits, and the class mask at the input's size if the graph makes one."""
        return self.logits(pixels), None
