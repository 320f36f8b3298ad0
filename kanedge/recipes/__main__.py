"""python -m kanedge.recipes DATA --out FILE"""

from pathlib import Path

import typer

from kanedge.errors import require_extra


def retrain_leaf(data: Path, out: Path = Path("runs/leaf.safetensors"), epochs: int = 22) -> None:
    """Train `leaf`. DATA holds the folders coffee, potato, plantdoc and pitting."""
    require_extra("recipes", "Retraining a shipped model")
    from kanedge.models.checkpoint import check_destination
    from kanedge.recipes.leaf import train_leaf
    from kanedge.training.loop import Schedule

    check_destination(out, [])
    train_leaf(
        data, out, Schedule(epochs=epochs, batch_size=12, learning_rate=3e-3, early_size=(256, 256))
    )


if __name__ == "__main__":
    typer.run(retrain_leaf)
