"""python -m kanedge.training.recipes NAME DATA --out FILE"""

from dataclasses import replace
from pathlib import Path

import typer

from kanedge.errors import require_extra


def retrain(name: str, data: Path, out: Path | None = None, epochs: int | None = None) -> None:
    """Train a shipped model. DATA holds the sets that its model card names, a folder each."""
    require_extra("recipes", "Retraining a shipped model")
    from kanedge.models.architecture import OptimizerConfig
    from kanedge.models.checkpoint import check_destination
    from kanedge.training.loop import Schedule
    from kanedge.training.recipes import leaf, surface, ultrasound

    recipes = {
        "leaf": (
            leaf.train_leaf,
            Schedule(None, 22, OptimizerConfig(12, 3e-3), early_size=(256, 256)),
        ),
        "surface": (surface.train_surface, Schedule(None, 70, OptimizerConfig(8, 2.5e-3))),
        "ultrasound": (
            ultrasound.train_ultrasound,
            Schedule(None, 88, OptimizerConfig(16, 2.5e-3)),
        ),
        "ultrasound-finder": (
            ultrasound.train_finder,
            Schedule(None, 70, OptimizerConfig(12, 2.5e-3), 0, (192, 192)),
        ),
    }
    if name not in recipes:
        raise typer.BadParameter(f"choose from: {', '.join(recipes)}")
    (train, schedule), out = recipes[name], out or Path(f"runs/{name}.safetensors")
    check_destination(out, [])
    train(data, out, replace(schedule, epochs=epochs or schedule.epochs))


if __name__ == "__main__":
    typer.run(retrain)
