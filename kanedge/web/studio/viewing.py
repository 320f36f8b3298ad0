"""One photo through the model, exactly as `kanedge run` takes it."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from kanedge import tasks
from kanedge.errors import InputError
from kanedge.io.frames import Frame, fitted
from kanedge.io.photos import read_photo
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.readings import Reading
from kanedge.web.prompts import Prompt
from kanedge.web.studio import pictures


@dataclass(frozen=True)
class Outcome:
    size: tuple[int, int]
    prompt: Prompt
    reading: Reading | None
    """None while a prompted model waits for a box."""

    def facts(self) -> dict[str, Any]:
        return asdict(self) | {"prompt": self.prompt.model_dump()}


class Viewing:
    def __init__(
        self,
        model: ImagePredictor,
        name: str,
        content: bytes,
        prompt: Prompt,
        bit_depth: int | None,
    ) -> None:
        self._name, self._content, self._prompt, self._bit_depth = name, content, prompt, bit_depth
        try:
            self._photo = read_photo(content, model.spec.decode_size, bit_depth)
        except InputError as error:
            raise InputError(str(error).removeprefix("image: ")) from None
        self.result = None
        if prompt.boxes or prompt.clicks or not model.spec.needs_box:
            self.result = model.predict_photo(self._photo, prompt.boxes or None, prompt.clicks)

    @cached_property
    def outcome(self) -> Outcome:
        if (result := self.result) is None:
            return Outcome(self._photo.size, self._prompt, None)
        layout = tasks.of(result.spec).module("readings").Readings()
        reading = layout.reading(Frame(self._name, "", self._photo), result, {})
        return Outcome(self._photo.size, self._prompt, reading)

    def picture(self, layer: str, side: int) -> bytes:
        """A JPEG with no side longer than `side`."""
        # A little less will do, since a JPEG decodes quickly at a half or a quarter of its size.
        least, rgb = fitted(self._photo.size, side * 3 // 4), self._photo.rgb
        if rgb.shape[1] < least[0]:
            rgb = read_photo(self._content, least, self._bit_depth).rgb
        size = fitted((rgb.shape[1], rgb.shape[0]), side)
        return pictures.picture(rgb, self.result, layer, size)
