"""Commands that need torch."""

import json
from pathlib import Path

from harness.jobs import STORED, job, leaves, scans
from harness.processes import Cost, run


@job("train, one epoch", 20, "images", needs="train")
def _(count: int) -> Cost:
    out = Path(f"trained-{count}.safetensors")
    cost = run("train", leaves(count), "--from", "leaf", "--epochs", 1, "--out", out)
    assert out.is_file()
    return cost


@job("export --int8", needs="train")
def _() -> Cost:
    cost = run("export", "--int8", "--json")
    assert json.loads(cost.out)["precision"] == "int8"
    return cost


@job("export --int8 --data", 20, "images", needs="train")
def _(count: int) -> Cost:
    cost = run("export", "--int8", "--data", leaves(count), "--json")
    assert json.loads(cost.out)["precision"] == "int8"
    return cost


@job("adapt", 12, "scans", needs="train")
def _(count: int) -> Cost:
    out = f"adapted-{count}.safetensors"
    cost = run("adapt", "ultrasound", scans(count), "--out", out, "--json")
    assert json.loads(cost.out)["learned_from"] > 0
    return cost


@job("explain --data", 20, "images", needs="train")
def _(count: int) -> Cost:
    cost = run("explain", "leaf", "--data", leaves(count), "--out", "explain.html")
    assert "<svg" in Path("explain.html").read_text()
    return cost


@job("bench, one round of a tiny model", needs="bench")
def _() -> Cost:
    cost = run("bench", STORED / "0.1.0/upkan/model.safetensors", "--rounds", 1, "--json")
    assert len(json.loads(cost.out)["routes"]) > 5
    return cost


@job("demo", needs="demo")
def _() -> Cost:
    cost = run("demo")
    assert Path("kanedge-demo/kanedge-demo.png").is_file()
    return cost
