"""What an export did and what the gate found, as the bundle's report.json has it."""

from typing import Literal

from kanedge.compiler import graph as g
from kanedge.compiler.gate import Limits, SetScore
from kanedge.runtime.spec import Record

Basis = Literal["labelled images", "unlabelled images", "stored choices", "drawn images"]


class FloatOperation(Record):
    name: str
    reason: str


class Report(Record):
    precision: str
    judged_by: Basis
    note: str
    limits: Limits
    scores: list[SetScore]
    """Measured in this export."""
    stored_scores: list[SetScore]
    """Measured on real images when training ended, where those choices were replayed."""
    repairs: list[str]
    columns: dict[str, int]
    ranks: dict[str, int]
    in_float: list[FloatOperation]
    multiply_adds: int
    predict_ms: float
    """On the exporting machine, on one thread. The gate never refuses on it."""


NOTES: dict[Basis, str] = {
    "labelled images": "Compared with the checkpoint against labels, on held-out images.",
    "unlabelled images": "With no labels, only agreement with the checkpoint was measured.",
    "stored choices": "No images were given. The checkpoint's stored choices, checked on real "
    "images when training ended, were replayed, and agreement was confirmed on drawn images.",
    "drawn images": "No images were given. Agreement was confirmed on drawn images only.",
}


def columns(graph: g.Graph) -> dict[str, int]:
    tables = {op.name: op.table for op in graph.ops if isinstance(op, g.Basis)}
    return {name.removesuffix("_basis"): t.shape[2] for name, t in tables.items() if t is not None}


def ranks(graph: g.Graph) -> dict[str, int]:
    narrow = [op for op in graph.ops if isinstance(op, g.Conv) and op.name.endswith("_narrow")]
    return {op.name.removesuffix("_narrow"): len(op.weight) for op in narrow}


def float_operations(graph: g.Graph) -> list[FloatOperation]:
    found = []
    for op in graph.ops:
        match op:
            case g.Conv(step=None):
                reason = "the gate kept it in float"
            case g.Norm():
                reason = "LayerNorm has no integer form"
            case g.Foreign():
                reason = f"{op.kind} cannot be lowered"
            case _:
                continue
        found.append(FloatOperation(name=op.name, reason=reason))
    return found
