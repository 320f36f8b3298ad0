"""A benchmark as a bar chart."""

from pathlib import Path

from matplotlib.figure import Figure

from kanedge.figures import write_figure
from kanedge.tools.bench.benchmark import Benchmark


def write_plot(result: Benchmark, path: Path) -> None:
    routes = result.routes[::-1]
    figure = Figure(figsize=(8, 1.3 + 0.4 * len(routes)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [route.name for route in routes],
        [route.median_ms for route in routes],
        color=["#1a7f5a" if route.ours else "#a5abb3" for route in routes],
    )
    axes.bar_label(bars, [f"{r.median_ms:.3g} (p99 {r.p99_ms:.3g})" for r in routes], padding=4)
    axes.set_xlabel("median ms: kanedge's whole predict, and each baseline network alone")
    size = "x".join(map(str, result.frame))
    title = f"{Path(result.model).stem}, {size}, threads: {result.threads}"
    axes.set_title(title, parse_math=False)
    axes.margins(x=0.35)
    axes.spines[["top", "right"]].set_visible(False)
    write_figure(figure, path)
