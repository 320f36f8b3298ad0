"""python -m kanedge.training.recipes NAME DATA --out FILE"""

from pathlib import Path
from typing import Annotated

import typer

from kanedge.errors import require_extra


def retrain(
    name: str,
    data: Path,
    out: Path | None = None,
    epochs: int | None = None,
    start: Annotated[
        Path | None, typer.Option("--from", help="A checkpoint to go on from.")
    ] = None,
) -> None:
    """Train a shipped model. DATA holds the sets that its model card names, a folder each."""
    require_extra("recipes", "Retraining a shipped model")
    from kanedge.models.architecture import OptimizerConfig
    from kanedge.models.checkpoint import check_destination, load_checkpoint
    from kanedge.training.loop import Schedule
    from kanedge.training.recipes import leaf, surface, ultrasound

    recipes = {
        "leaf": (leaf.train_leaf, 40, OptimizerConfig(16, 2.2e-3), (256, 192)),
        "surface": (surface.train_surface, 25, OptimizerConfig(8, 2.5e-3), None),
        "ultrasound": (ultrasound.train_ultrasound, 25, OptimizerConfig(16, 2.5e-3), None),
        "ultrasound-finder": (ultrasound.train_finder, 45, OptimizerConfig(12, 2e-3), (192, 192)),
    }
    if name not in recipes:
        raise typer.BadParameter(f"choose from: {', '.join(recipes)}")
    train, usual, optimizer, early_size = recipes[name]
    out = out or Path(f"runs/{name}.safetensors")
    check_destination(out, [start] if start else [])
    schedule = Schedule(None, epochs or usual, optimizer, early_size=early_size)
    train(data, out, schedule, load_checkpoint(start) if start else None)


if __name__ == "__main__":
    typer.run(retrain)
