"""What a YOLO set says of itself: its data.yaml, and the names of its classes."""

from pathlib import Path
from typing import Any

import yaml

from kanedge.data.class_list import read_entries
from kanedge.data.example import label_name
from kanedge.data.formats.shapes import as_input_error
from kanedge.data.listing import Listing
from kanedge.errors import InputError
from kanedge.io.text_files import folded, read_text

Settings = tuple[Path, dict[str, Any]]
_UNSET = ("", "~", "null", "None")


def _read(path: Path) -> dict[str, Any]:
    try:
        # As text: YAML's types would make a class `no` False, and a folder 2024_05 202405.
        document = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML ({' '.join(str(error).split())})") from None
    pairs = document.items() if isinstance(document, dict) else ()
    return {folded(key).strip(): value for key, value in pairs if value not in _UNSET}


def find_settings(listing: Listing) -> Settings | None:
    own = [folded(p.name) for p in listing.ending(".yaml", ".yml") if not listing.images_for(p)]
    for name in dict.fromkeys(["data.yaml", "dataset.yaml", "data.yml", *own]):
        if path := listing.find_sidecar(name):
            settings = _read(path)
            if "names" in settings or (name.startswith("data") and "train" in settings):
                return path, settings
    return None


def _listed(path: Path, used: set[int]) -> dict[int, str]:
    """YOLO has no number for the background, though a classes.txt may start with it."""
    entries = read_entries(path)
    numbered = {entry.number: entry.name for entry in entries if entry.number is not None}
    # Where shapes have class 0, a list that counts from 1 gives only the order.
    if numbered and not (0 in used and list(numbered) == list(range(1, len(numbered) + 1))):
        if numbered.get(0) == "background" and 0 in used:
            raise InputError(f"{path}: shapes of class 0 would be background. Number as YOLO does.")
        return numbered
    names = [entry.name for entry in entries]
    if names[:1] == ["background"] and used and max(used) < len(names) - 1:
        if 0 not in used:
            raise InputError(f"{path}: it is unclear whether class 0 is the background. Omit it.")
        del names[0]
    return dict(enumerate(names))


def class_names(
    listing: Listing, settings: Settings | None, used: set[int]
) -> dict[int, str] | None:
    """By number. `used` are those in the label files."""
    if settings and "names" in settings[1]:
        path, names = settings[0], settings[1]["names"]
        with as_input_error(path, "names"):
            if isinstance(names, str):
                raise ValueError("write them as a list, such as [leaf, rust]")
            pairs = enumerate(names) if isinstance(names, list) else names.items()
            return dict(sorted((int(number), label_name(name)) for number, name in pairs))
    listed = listing.find_sidecar("classes.txt", "classes.csv", "obj.names")
    return _listed(listed, used) if listed else None
