"""A picture of how training went."""

from pathlib import Path

from matplotlib.figure import Figure

from kanedge.figures import write_figure


def write_curves(history: list[dict[str, float]], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    for name in [name for name in history[-1] if name != "epoch"]:
        points = [(row["epoch"], row[name]) for row in history if name in row]
        axes = left if name == "loss" else right
        axes.plot(*zip(*points, strict=True), marker=".", label=name.replace("$", r"\$"))
    left.set(xlabel="epoch", ylabel="training loss")
    right.set(xlabel="epoch", ylabel="score on val")
    if right.lines:
        right.legend()
    for axes in (left, right):
        axes.grid(alpha=0.3)
    write_figure(figure, path)
