"""A large pretrained teacher, which learns from every label and model-labels what they leave open.

The encoder is a frozen DINOv2, so each photo passes through it once. A small decoder learns on
its features and on the pixels.
"""

import hashlib
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kanedge.arrays import Mask, Rgb
from kanedge.errors import InputError
from kanedge.io.resize import squash
from kanedge.layers import ReLU
from kanedge.metrics.segmentation import IGNORE
from kanedge.models.architecture import OptimizerConfig
from kanedge.models.checkpoint import read_tensors, write_tensors
from kanedge.progress import say, tracked
from kanedge.runtime.masks import resize_logits
from kanedge.tasks.images.augment import relight, squash_labels
from kanedge.training.loss import Segmenting
from kanedge.training.optimizer import Optimizer
from kanedge.training.precision import autocast
from kanedge.training.sources import Source, allowed_classes
from kanedge.training.task import TeacherConfig

_SIZE = (280, 280)
_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_MOST_PHOTOS = 400  # of each source, to learn from
_PASSES, _FEWEST_STEPS = 7, 150
_OPTIMIZER = OptimizerConfig(batch_size=12, learning_rate=4e-3)
_MOST_CACHED = 1500  # of each source, once labelled
_SURE = 0.6


def _normalised(rgb: Rgb) -> Tensor:
    return ((torch.from_numpy(rgb) / 255 - _MEAN) / _STD).movedim(-1, -3)


class Encoder:
    """`weights` is a DINOv2's name on the Hugging Face Hub, or a folder that holds one."""

    def __init__(self, weights: str, device: torch.device) -> None:
        from transformers import AutoModel  # Slow to import, and a resumed run does without.

        if not Path(weights).is_dir():
            say(f"The teacher is {weights}. Unless cached, it is downloaded from Hugging Face.")
        try:
            self._model, self._device = AutoModel.from_pretrained(weights).to(device), device
        except (OSError, ValueError) as error:
            raise InputError(f"the teacher {weights} cannot be loaded: {error}") from None
        if not hasattr(self._model.config, "patch_size"):
            raise InputError(f"the teacher {weights} is not a DINOv2")

    @torch.no_grad()
    def __call__(self, rgb: Rgb) -> Tensor:
        """A photo of the teacher's size to float16 (h, w, channels)."""
        side = _SIZE[0] // self._model.config.patch_size
        with autocast(self._device):
            tokens = self._model(_normalised(rgb)[None].to(self._device)).last_hidden_state[0]
        return tokens[-side * side :].unflatten(0, (side, side)).half().cpu()


class _Decoder(nn.Module):
    """The features say what is where, and the pixels give the outline."""

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Dropout(0.15), nn.Conv2d(channels, 96, 1), nn.BatchNorm2d(96), ReLU()
        )
        self.context = nn.Sequential(nn.Conv2d(96, 32, 3, padding=1), nn.BatchNorm2d(32))
        self.pixels = nn.Sequential(nn.Conv2d(3, 32, 8, 4, 2), nn.BatchNorm2d(32), ReLU())
        self.skip = nn.Conv2d(32, 32, 1)
        self.head = nn.Sequential(
            ReLU(),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.BatchNorm2d(32),
            ReLU(),
            nn.Conv2d(32, 4 * classes, 1),
            nn.PixelShuffle(2),
        )

    def forward(self, inputs: tuple[Tensor, Tensor]) -> Tensor:
        pixels = self.skip(self.pixels(inputs[0]))
        context = self.context(self.features(inputs[1].float().movedim(-1, 1)))
        return self.head(pixels + F.interpolate(context, pixels.shape[2:], mode="bilinear"))


@dataclass(frozen=True)
class _Encoded:
    rgb: Rgb
    codes: Mask
    """At the size of the decoder's logits."""
    features: Tensor

    def varied(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        turns, step = int(rng.integers(4)), int(rng.choice([1, -1]))
        rgb, codes, features = (
            np.ascontiguousarray(np.rot90(part, turns)[::step])
            for part in (self.rgb, self.codes, self.features.numpy())
        )
        return torch.tensor(relight(rgb, rng)), torch.from_numpy(features), torch.tensor(codes)


class Teacher:
    def __init__(self, weights: str, sources: list[Source]) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._encoder, self._sources = Encoder(weights, self._device), sources
        self._encoded: dict[tuple[int, int], _Encoded] = {}

    def _photo(self, source: int, index: int) -> _Encoded:
        if (source, index) in self._encoded:
            return self._encoded[source, index]
        rgb, codes = self._sources[source].read(index, np.random.default_rng(index))
        rgb, half = squash(rgb, _SIZE).copy(), (_SIZE[0] // 2, _SIZE[1] // 2)
        return _Encoded(rgb, squash_labels(codes, half), self._encoder(rgb))

    def fit(self, lesion: list[int], seed: int) -> None:
        sources, rng = self._sources, np.random.default_rng(seed)
        chosen = [rng.permutation(source.count)[:_MOST_PHOTOS].tolist() for source in sources]
        places = [(source, index) for source, some in enumerate(chosen) for index in some]
        self._encoded = {at: self._photo(*at) for at in tracked(places, "teacher: encoding")}
        torch.manual_seed(seed)
        channels, classes = self._photo(*places[0]).features.shape[2], sources[0].allowed.shape[1]
        self._decoder = _Decoder(channels, classes).to(self._device)
        objective = Segmenting(sources, lesion=lesion).to(self._device)
        optimizer = Optimizer(self._decoder, _OPTIMIZER)
        shares = np.array([source.share for source in sources])
        steps = max(_FEWEST_STEPS, _PASSES * len(places) // _OPTIMIZER.batch_size)
        for step in tracked(range(steps), "teacher: learning"):
            origins = rng.choice(len(sources), _OPTIMIZER.batch_size, p=shares / shares.sum())
            batch = [self._photo(at, rng.choice(chosen[at])).varied(rng) for at in origins]
            rgb, features, codes = (torch.stack(part) for part in zip(*batch, strict=True))
            inputs = _normalised(rgb.numpy()).to(self._device), features.to(self._device)
            labels = (part.to(self._device) for part in (codes, torch.from_numpy(origins)))
            optimizer.zero_grad()
            objective(self._decoder, inputs, *labels).backward()
            optimizer.advance(step / steps)
        self._decoder.eval()

    @torch.no_grad()
    def logits(self, source: int, index: int) -> Tensor:
        """(classes, h, w), as the mean of its looks at the photo upright and upside down."""
        photo = self._photo(source, index)
        pixels = torch.stack([upright := _normalised(photo.rgb), upright.flip(1, 2)])
        features = torch.stack([photo.features, photo.features.flip(0, 1)])
        looks = self._decoder((pixels.to(self._device), features.to(self._device))).cpu()
        return (looks[0] + looks[1].flip(1, 2)) / 2


def _relabelled(source: Source, guesses: list[Tensor]) -> Source:
    """`guesses` are each photo's logits. Code i becomes class i, or else stays open if unsure."""
    classes = source.allowed.shape[1]
    allowed = allowed_classes(list(range(classes)), classes)
    allowed[classes] = source.allowed[0]

    @lru_cache(_MOST_CACHED)
    def labelled(index: int) -> tuple[Rgb, Mask]:
        rgb, codes = source.read(index, np.random.default_rng(index))
        logits = resize_logits(guesses[index].float().numpy(), codes.shape[::-1])
        logits[~np.moveaxis(source.allowed[codes], 2, 0)] = -np.inf
        sure = np.exp(logits - logits.max(0)).sum(0) < 1 / _SURE
        unsure = np.where(codes == IGNORE, IGNORE, classes)
        return rgb, np.where(sure, logits.argmax(0), unsure).astype(np.uint8)

    relabelled = replace(source, read=lambda index, _: labelled(index), allowed=allowed)
    # With masks to follow, each diseased photo counts alike, however small its lesions are.
    return replace(relabelled, diseased=None, pooled=False) if source.diseased else relabelled


def _digest(sources: list[Source], weights: str) -> str:
    digest = hashlib.sha256(weights.encode())
    for source in sources:
        digest.update(source.allowed.tobytes())
        for index in range(source.count):
            for part in source.read(index, np.random.default_rng(index)):
                digest.update(part[::8, ::8].tobytes())
    return digest.hexdigest()


def model_labelled(
    sources: list[Source], lesion: list[int], config: TeacherConfig, seed: int
) -> list[Source]:
    """The same sources, with the teacher's labels wherever their own leave the class open.

    Each source must give the same photo whenever it is read at an index. `lesion` has the indices
    of the lesion classes.
    """
    open_ended = {at: s for at, s in enumerate(sources) if s.allowed[0].sum() > 1}
    photos = [(at, index) for at, source in open_ended.items() for index in range(source.count)]
    if not photos:
        raise InputError("--teacher has nothing to label. Add photos, such as with --diseased.")
    run = _digest(sources, config.weights)
    guesses, header = read_tensors(config.labels) if config.labels.exists() else ({}, {})
    if header.get("run") != run:
        teacher = Teacher(config.weights, sources)
        teacher.fit(lesion, seed)
        guesses = {
            f"{at}/{index}": teacher.logits(at, index).half()
            for at, index in tracked(photos, "teacher: labelling")
        }
        write_tensors(config.labels, guesses, {"run": run})
    say(f"The teacher has model-labelled {len(photos):,} photos")
    return [
        _relabelled(source, [guesses[f"{at}/{index}"] for index in range(source.count)])
        if at in open_ended
        else source
        for at, source in enumerate(sources)
    ]
