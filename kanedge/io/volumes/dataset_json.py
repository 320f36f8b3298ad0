"""dataset.json, as the Medical Segmentation Decathlon and nnU-Net write it."""

from pathlib import Path

from pydantic import AliasChoices, Field

from kanedge.errors import InputError
from kanedge.io.text_files import read_text
from kanedge.io.volumes.modalities import modality_name
from kanedge.runtime.spec import Record

_MOST_BYTES = 1 << 26


class DatasetJson(Record):
    channels: dict[int, str] = Field({}, validation_alias=AliasChoices("channel_names", "modality"))
    labels: dict[str, int | str | list[int]] = Field(default_factory=dict)
    """The Decathlon maps values to names, and nnU-Net names to values."""

    @property
    def modalities(self) -> tuple[str, ...] | None:
        """None where they do not tell the channels apart."""
        names = tuple(modality_name(self.channels[number]) for number in sorted(self.channels))
        return names if names and len(set(names)) == len(names) and all(names) else None


def dataset_json_near(folder: Path) -> Path | None:
    """In the folder, or above one that is named as a part of a set."""
    real = folder.resolve()
    for place in (real, *real.parents[:2]):
        if (path := place / "dataset.json").is_file():
            return path
        if not place.name.casefold().startswith(("images", "train", "val", "test")):
            break
    return None


def read_dataset_json(path: Path | None) -> DatasetJson:
    if path is None:
        return DatasetJson.checked("", {})
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path}: larger than the limit of {_MOST_BYTES >> 20} MiB")
    return DatasetJson.checked(str(path), read_text(path))
