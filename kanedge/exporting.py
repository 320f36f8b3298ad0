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

    from kanedge.compiler.report import Report
    from kanedge.models.checkpoint import Checkpoint

TARGETS = ("cpu",)


@dataclass(frozen=True)
class Exported:
    folder: Path
    report: Report

    def __fspath__(self) -> str:
        return str(self.folder)


def _model(model: str | Path | nn.Module, settings: dict[str, Any]) -> Checkpoint:
    from torch import nn

    from kanedge.models.checkpoint import Checkpoint, load_checkpoint, refuse_non_finite
    from kanedge.runtime.spec import spec_for

    if isinstance(model, str | Path):
        checkpoint = load_checkpoint(shipped.locate(model, want_checkpoint=True))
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
    target: str = "cpu",
    data: str | Path | Sequence[str | Path] = (),
    calibration: str | Path | None = None,
    prune: bool = False,
    max_dice_drop: float = 0.5,
    max_severity_drift: float = 0.25,
    **settings: Any,
) -> Exported:
    """Compile, calibrate, gate and write a bundle. Raises `CheckFailed` if the gate refuses.

    A network maps (1, 3, H, W) to logits. Its `settings` are the fields of `ModelSpec`: `classes`,
    and where they differ from the defaults, `size`, `mean`, `std`, `host` and `lesion`.
    """
    require_extra("train", "Exporting")
    from kanedge.compiler.build import Builder
    from kanedge.compiler.evidence import gather
    from kanedge.compiler.gate import Limits
    from kanedge.compiler.package import package
    from kanedge.data.dataset import open_dataset
    from kanedge.runtime.bundle import check_destination

    if target not in TARGETS:
        raise InputError(f"no target '{target}'. Choose from: {', '.join(TARGETS)}")
    limits = Limits.checked("gate", {"dice": max_dice_drop, "severity": max_severity_drift})
    checkpoint = _model(model, {key: value for key, value in settings.items() if value is not None})
    name = Path(model).stem if isinstance(model, str | Path) else type(model).__name__.lower()
    precision = "int8" if int8 else "fp32"
    folder = Path(out or f"bundles/{name}-{target}-{precision}")
    check_destination(folder)

    datasets = [
        open_dataset(Path(path)) for path in ([data] if isinstance(data, str | Path) else data)
    ]
    unlabelled = Path(calibration) if calibration else None
    evidence = gather(checkpoint.spec, datasets, unlabelled) if datasets or unlabelled else None
    verdict = Builder(checkpoint, limits).build(int8, evidence, prune)
    return Exported(folder, package(checkpoint, verdict, limits, precision, target, folder))
