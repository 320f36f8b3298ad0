"""`kanedge.export`: any model, or a network of your own, as a checked bundle."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanedge import shipped
from kanedge.errors import InputError, require_extra
from kanedge.progress import say

if TYPE_CHECKING:
    from torch import nn

    from kanedge.compiler.validation.report import ExportReport
    from kanedge.models.checkpoint import Checkpoint
    from kanedge.runtime.spec import Spec


@dataclass(frozen=True)
class Exported:
    """A bundle's folder and its report.json. It serves as a path: `kanedge.load(exported)`."""

    folder: Path
    report: ExportReport

    def __fspath__(self) -> str:
        return str(self.folder)


def is_onnx(model: object) -> bool:
    return isinstance(model, str | Path) and Path(model).suffix.lower() == ".onnx"


def _captured(model: str | Path | nn.Module, settings: dict[str, Any]) -> Checkpoint[Spec]:
    from kanedge.compiler.frontend.capture import capture
    from kanedge.compiler.frontend.onnx_file import OnnxFile
    from kanedge.compiler.frontend.outputs import Logits
    from kanedge.compiler.frontend.trace import input_shape
    from kanedge.models.checkpoint import Checkpoint, refuse_non_finite
    from kanedge.tasks.images.spec import spec_for

    if isinstance(model, str | Path):
        if "classes" not in settings:
            raise InputError(f"name the outputs of {model}: --classes background,...")
        file = OnnxFile(Path(model))
        settings = settings | {"size": file.size(settings.get("size"))}
        spec = spec_for(**settings)
        return Checkpoint(Logits(file.program(input_shape(spec)), spec), spec)
    if "classes" not in settings:
        raise InputError("name the network's outputs: classes=('background', ...)")
    refuse_non_finite(model.state_dict(), "the network")
    spec = spec_for(**settings)
    return Checkpoint(Logits(capture(model, input_shape(spec)), spec), spec)


def opened(model: str | Path | nn.Module, settings: dict[str, Any]) -> Checkpoint[Spec]:
    """Whatever `export` takes, as the compiler takes it. Settings of None are left out."""
    from torch import jit, nn

    from kanedge.models.checkpoint import load_checkpoint
    from kanedge.runtime.spec import Spec

    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(model, jit.ScriptModule):
        raise InputError(f"a TorchScript module cannot be captured. {shipped.FROM_TORCHSCRIPT}")
    if isinstance(model, nn.Module) or is_onnx(model):
        return _captured(model, settings)
    if not isinstance(model, str | Path):
        raise InputError(
            f"export takes a model's name, a path or a torch module, not {type(model).__name__}"
        )
    checkpoint = load_checkpoint(shipped.locate(model, want_checkpoint=True), Spec)
    if fixed := settings.keys() - {"grade_limits", "min_host_pct"}:
        raise InputError(f"a checkpoint has its own {', '.join(sorted(fixed))}")
    return replace(checkpoint, spec=checkpoint.spec.updated(**settings))


def export(
    model: str | Path | nn.Module = "leaf",
    out: str | Path | None = None,
    *,
    int8: bool = False,
    fp16: bool = False,
    target: str = "cpu",
    data: str | Path | Sequence[str | Path] = (),
    calibration: str | Path | None = None,
    prune: bool = False,
    max_dice_drop: float = 0.5,
    max_severity_drift: float = 0.25,
    **settings: Any,
) -> Exported:
    """Compile a model, check its accuracy, and write it as a bundle for `kanedge.load`.

    Args:
        model: A shipped model's name, a checkpoint's path, or any torch module or ONNX file that
            maps float (1, 3, H, W), which is `(RGB / 255 - mean) / std`, to logits
            (1, classes, h, w). They may be in a tuple or a dict, or be one logit for a sigmoid.
        out: The bundle's folder. By default `bundles/MODEL-TARGET-PRECISION`.
        int8: Quantize. Otherwise the bundle is FP32 for a CPU and FP16 for a GPU.
        fp16: With `target="all"`, make the FP16 graph the main one.
        target: `cpu`, `jetson-orin[-nano|-nx|-agx]`, `rtx` or `all`. Each has a CPU graph too.
        data: Labelled sets, to calibrate on their `train` and validate on their `val`.
        calibration: A folder of unlabelled inputs. With neither this nor `data`, INT8 uses the
            graph that the checkpoint stored in training.
        prune: First remove as many channels as the limits below allow.
        max_dice_drop: Dice points that any class may lose on any set.
        max_severity_drift: Points by which an image's severity may move, on average.
        settings: For a module or an ONNX file, `classes` (names, background first), and
            optionally `size` (width, height), `mean`, `std`, `host` and `lesion`. For any model,
            `grade_limits`.

    Raises:
        CheckFailed: The compiled model is less accurate than the limits allow. Nothing is written.
        InputError: An argument, the data or the network cannot be used.
    """
    require_extra("train", "Exporting")
    from kanedge.compiler.package import package
    from kanedge.compiler.pipeline import compile
    from kanedge.compiler.targets import targets_for
    from kanedge.compiler.validation.data import calibration_data_for
    from kanedge.compiler.validation.gate import Limits
    from kanedge.compiler.validation.validator import Validator
    from kanedge.runtime.bundle import check_destination

    targets, main = targets_for(target, int8, fp16)
    limits = Limits.checked("gate", {"dice": max_dice_drop, "severity": max_severity_drift})
    checkpoint = opened(model, settings)
    name = Path(model).stem if isinstance(model, str | Path) else type(model).__name__.lower()
    folder = Path(out or f"bundles/{name}-{target}-{main.precision}")
    check_destination(folder)

    folders = [Path(path) for path in ([data] if isinstance(data, str | Path) else data)]
    unlabelled = Path(calibration) if calibration else None
    given = folders or unlabelled
    inputs = calibration_data_for(checkpoint.spec, folders, unlabelled) if given else None
    graphs = list(compile(checkpoint, targets, inputs, limits, prune))
    report = package(graphs, main, Validator(checkpoint, None, limits), target, folder)
    if not isinstance(model, str | Path):  # The command line prints its own summary.
        say("\n".join([*report.changes(), *report.lowering(), f"Gate passed. Wrote {folder}"]))
    return Exported(folder, report)
