"""A trained model as one safetensors file. Nothing in it is ever unpickled."""

import json
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any, Generic

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from typing_extensions import TypeVar

from kanedge.errors import InputError
from kanedge.files import write_whole
from kanedge.models import registry
from kanedge.progress import say
from kanedge.runtime.spec import Record, Spec
from kanedge.tasks import StoredSpec
from kanedge.tasks.images.spec import ImageSpec

FORMAT = 4
"""Format 3 has no learned score or grey input, 2 only images, and 1 no prompts or tiles."""
S_co = TypeVar("S_co", bound=Spec, default=ImageSpec, covariant=True)
_KEY = "kanedge"


class Header(Record):
    format: int
    architecture: str
    options: dict[str, Any]
    spec: StoredSpec
    choices: str | None


@dataclass(frozen=True)
class Checkpoint(Generic[S_co]):
    network: nn.Module
    spec: S_co
    architecture: str | None = None
    """None for a user's own network, which exports but is not stored."""
    options: dict[str, Any] = field(default_factory=dict)
    choices: str | None = None
    """The compiler's record of how it last passed the gate on real images."""


def write_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_whole(path, save(plain, {_KEY: json.dumps(header)}))


def read_tensors(path: Path, header_only: bool = False) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            names = () if header_only else file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, header
    except (SafetensorError, OSError, ValueError, KeyError):
        raise InputError(
            f"{path}: damaged, or not a kanedge checkpoint. "
            "For a published U-KAN checkpoint, use `kanedge import`."
        ) from None


def refuse_non_finite(tensors: dict[str, Tensor], origin: object) -> None:
    for name, tensor in tensors.items():
        if not torch.isfinite(tensor).all():
            raise InputError(f"{origin}: {name} holds NaN or infinite values")


def check_destination(path: Path, inputs: list[Path]) -> None:
    """A checkpoint may take the place of an earlier one, but of no input or other kind of file."""
    if path.suffix != ".safetensors":
        raise InputError(f"{path}: a checkpoint's name must end in .safetensors")
    if not path.exists():
        return
    if any(path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input of this command. Choose another --out.")
    try:
        read_tensors(path, header_only=True)
    except InputError:
        raise InputError(f"{path} exists and is not a checkpoint. Choose another --out.") from None


def keep_earlier(path: Path) -> None:
    """Hours of training are not lost to a repeated command."""
    if path.exists():
        names = (path.with_suffix(f".earlier{n}.safetensors") for n in count(1))
        say(f"The earlier {path} is now {path.rename(next(n for n in names if not n.exists()))}")


def save_checkpoint(checkpoint: Checkpoint[Any], path: Path) -> None:
    if checkpoint.architecture is None:
        raise InputError("only a registered architecture can be stored as a checkpoint")
    header = Header(
        format=FORMAT,
        architecture=checkpoint.architecture,
        options=registry.with_defaults(checkpoint.architecture, checkpoint.options),
        spec=checkpoint.spec,
        choices=checkpoint.choices,
    )
    write_tensors(path, checkpoint.network.state_dict(), header.model_dump())


def read_header(path: Path) -> Header:
    values = read_tensors(path, header_only=True)[1]
    if values.get("format", FORMAT) not in range(1, FORMAT + 1):
        raise InputError(f"{path}: checkpoint format {values['format']} needs a newer kanedge")
    return Header.checked(str(path), values)


def load_checkpoint(path: Path, kind: type[S_co] = ImageSpec) -> Checkpoint[S_co]:  # type: ignore[assignment]
    """A model of images, unless `kind` says otherwise. `Spec` takes any."""
    header, tensors = read_header(path), read_tensors(path)[0]
    spec = header.spec.as_kind(kind)
    refuse_non_finite(tensors, path)
    network = registry.build(header.architecture, spec, header.options)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        cause = str(error).splitlines()[1].strip()
        raise InputError(f"{path}: its weights do not fit {header.architecture}: {cause}") from None
    return Checkpoint(network.eval(), spec, header.architecture, header.options, header.choices)
