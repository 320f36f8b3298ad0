"""Models that come with kanedge, each a folder with a checkpoint, an INT8 bundle and a card."""

from os import PathLike
from pathlib import Path

from kanedge.errors import InputError
from kanedge.redact import redact_argument

NAMES = ("leaf", "surface", "ultrasound", "ultrasound-finder")
FOLDER = Path(__file__).parent
_FROM_ONNX = "kanedge export {} --int8 --classes background,... --calibration PHOTOS"
FROM_TORCHSCRIPT = (
    "Give the original module to kanedge.export(), or save it with torch.onnx.export and run: "
    + _FROM_ONNX.format("FILE.onnx")
)
_TORCH_SUFFIXES = (".pt", ".pth", ".ts", ".pt2", ".jit", ".torchscript", ".ckpt")


def _refuse_bare_network(path: Path) -> None:
    """It says nothing of its classes or of how its input is scaled."""
    if path.suffix.lower() == ".onnx":
        if (path.parent / "manifest.json").is_file():
            raise InputError(f"{path} is part of a bundle. Give its folder: {path.parent}")
        raise InputError(
            f"{path} is a bare ONNX file. Make it a bundle first: {_FROM_ONNX.format(path)}"
        )
    if path.suffix.lower() in _TORCH_SUFFIXES:
        raise InputError(
            f"{path} is a TorchScript or PyTorch file, not a kanedge model. {FROM_TORCHSCRIPT}. "
            f"For U-KAN's published weights, run: kanedge import {path} --out ukan.safetensors"
        )


def locate(model: str | PathLike[str], want_checkpoint: bool = False) -> Path:
    """The file or folder that MODEL stands for. `./leaf` is a path, and `leaf` is ours."""
    if isinstance(model, str) and model in NAMES:
        return FOLDER / model / (f"{model}.safetensors" if want_checkpoint else "bundle")
    path = Path(model)
    if not path.exists():
        raise InputError(
            f"no model '{redact_argument(str(model))}'. Give a checkpoint, a bundle folder or "
            "one of: " + ", ".join(NAMES)
        )
    if path.is_file():
        _refuse_bare_network(path)
    if want_checkpoint and path.is_dir():
        raise InputError(f"{path} is a folder, and this needs a checkpoint (.safetensors)")
    return path
