"""`kanedge.export`: any model, or a network of your own, as a checked bundle."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kanedge import shipped
from kanedge.errors import InputError, require_extra

if TYPE_CHECKING:
    from torch import nn

    from kanedge.compiler.validation.report import Report
    from kanedge.models.checkpoint import Checkpoint
    from kanedge.runtime.spec import Spec

TARGETS = (
    "cpu",
    "jetson-orin",
    "jetson-orin-nano",
    "jetson-orin-nx",
    "jetson-orin-agx",
    "rtx",
    "all",
)
"""A GPU's bundle holds a CPU graph to step down to. In `all`, that one is model.onnx."""


@dataclass(frozen=True)
class Exported:
    folder: Path
    report: Report

    def __fspath__(self) -> str:
        return str(self.folder)


def _model(model: str | Path | nn.Module, settings: dict[str, Any]) -> Checkpoint[Spec]:
    from torch import nn

    from kanedge.models.checkpoint import Checkpoint, load_checkpoint, refuse_non_finite
    from kanedge.runtime.spec import Spec
    from kanedge.tasks.images.spec import spec_for

    if isinstance(model, str | Path):
        checkpoint = load_checkpoint(shipped.locate(model, want_checkpoint=True), Spec)
        if fixed := settings.keys() - {"grade_limits", "min_host_pct"}:
            raise InputError(f"a checkpoint has its own {', '.join(sorted(fixed))}")
        return replace(checkpoint, spec=checkpoint.spec.updated(**settings))
    if not isinstance(model, nn.Module):
        raise InputError(
            f"export takes a model's name, a path or a torch module, not {type(model).__name__}"
        )
    if "classes" not in settings:
        raise InputError("name the network's outputs: classes=('background', ...)")
    refuse_non_finite(model.state_dict(), "the network")
    return Checkpoint(copy.deepcopy(model).cpu().float().eval(), spec_for(**settings))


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
    """Compile, calibrate, gate and write a bundle. Raises `CheckFailed` if the gate refuses.

    A network maps (1, 3, H, W) to logits. Its `settings` are the fields of `ImageSpec`: `classes`,
    and where they differ from the defaults, `size`, `mean`, `std`, `host` and `lesion`.
    """
    require_extra("train", "Exporting")
    from kanedge.compiler.build import CPU_FP32, CPU_INT8, Builder
    from kanedge.compiler.package import package
    from kanedge.compiler.validation.gate import Limits
    from kanedge.compiler.validation.per_task import calibration_data_for
    from kanedge.runtime.backends import GPU_FP16, GPU_INT8
    from kanedge.runtime.bundle import check_destination

    if target not in TARGETS:
        raise InputError(f"no target '{target}'. Choose from: {', '.join(TARGETS)}")
    if int8 and fp16:
        raise InputError("give --int8 or --fp16. An INT8 bundle for a GPU holds an FP16 graph too.")
    if fp16 and target == "cpu":
        raise InputError("FP16 is for GPUs. Add --target jetson-orin or --target rtx.")
    kinds = [CPU_INT8, GPU_INT8, GPU_FP16] if int8 else [CPU_FP32, GPU_FP16]
    kinds = kinds[:1] if target == "cpu" else kinds
    main = kinds[0 if target == "cpu" or (target == "all" and not fp16) else 1]
    limits = Limits.checked("gate", {"dice": max_dice_drop, "severity": max_severity_drift})
    checkpoint = _model(model, {key: value for key, value in settings.items() if value is not None})
    name = Path(model).stem if isinstance(model, str | Path) else type(model).__name__.lower()
    folder = Path(out or f"bundles/{name}-{target}-{main.split('-')[1]}")
    check_destination(folder)

    folders = [Path(path) for path in ([data] if isinstance(data, str | Path) else data)]
    unlabelled = Path(calibration) if calibration else None
    evidence = (
        calibration_data_for(checkpoint.spec, folders, unlabelled)
        if folders or unlabelled
        else None
    )
    verdicts = dict(
        zip(kinds, Builder(checkpoint, limits).build(kinds, evidence, prune), strict=True)
    )
    return Exported(folder, package(checkpoint, verdicts, main, limits, target, folder))
