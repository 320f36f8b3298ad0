"""Which files a model was trained on, so that it is never scored on them unawares."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from kanedge.progress import say
from kanedge.tasks.images.dataset import Dataset


def digest(image: Path) -> str:
    """Of the file's content, so that it may be renamed or moved."""
    return hashlib.blake2b(image.read_bytes(), digest_size=6).hexdigest()


def trained_on(datasets: Iterable[Dataset], earlier: str = "") -> str:
    """Digests, with spaces between. A set with a val split of its own needs none."""
    unsplit = (d for d in datasets if all(example.split != "val" for example in d.examples))
    return " ".join(
        sorted({digest(e.image) for d in unsplit for e in d.train} | {*earlier.split()})
    )


def unseen(dataset: Dataset, trained: str) -> Dataset:
    """Without the files in `trained_on`'s record, unless the set holds no other."""
    if not (known := set(trained.split())):
        return dataset
    fresh = [example for example in dataset.examples if digest(example.image) not in known]
    if not fresh:
        return replace(dataset, flatters=True)
    if seen := len(dataset.examples) - len(fresh):
        say(f"Not scored: {seen} images that the model was trained on")
    return replace(dataset, examples=fresh, trained_on=seen)
