"""What an export did and what the gate found, as the bundle's report.json has it."""

from typing import Literal

from pydantic import SerializeAsAny

from kanedge.compiler import graph as g
from kanedge.compiler.validation.gate import Limits, Score
from kanedge.runtime.spec import Record

JudgedBy = Literal[
    "labelled images", "unlabelled images", "stored choices", "stored ranges", "drawn images"
]


class FloatOperation(Record):
    name: str
    reason: str


class GraphReport(Record):
    precision: str
    judged_by: JudgedBy
    note: str
    scores: list[SerializeAsAny[Score]]
    """Measured in this export."""
    stored_scores: list[SerializeAsAny[Score]]
    """Measured on real images when training ended, where those choices were replayed."""
    repairs: list[str]
    columns: dict[str, int]
    ranks: dict[str, int]
    in_float: list[FloatOperation]
    multiply_adds: int


class ExportReport(GraphReport):
    """Its own figures are those of model.onnx."""

    limits: Limits
    predict_ms: float
    """Of the CPU's graph, on one thread of the exporting machine. The gate never refuses on it."""
    others: dict[str, GraphReport]
    """By file."""


NOTES: dict[JudgedBy, str] = {
    "labelled images": "Compared with the checkpoint against labels, on held-out data.",
    "unlabelled images": "With no labels, only agreement with the checkpoint was measured.",
    "stored choices": "No data was given. The checkpoint's stored choices, checked on real "
    "data when training ended, were replayed, and synthetic inputs did as well as they did then.",
    "stored ranges": "No images were given, and no real image has checked this graph. It is the "
    "checkpoint's stored CPU graph, recast. That one's figures on real images stay within half "
    "the limits when scaled by how much more this one errs on synthetic images.",
    "drawn images": "No data was given. Agreement was confirmed on synthetic inputs only.",
}


def columns(graph: g.Graph) -> dict[str, int]:
    found = {op.name: len(op.slope) for op in graph.ops if isinstance(op, g.Ramps)}
    for op in graph.ops:
        if isinstance(op, g.Basis) and op.table is not None:
            found[op.name] = op.table.shape[2]
    return {name.removesuffix("_basis"): count for name, count in found.items()}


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
            case g.FloatFallback():
                reason = f"{op.kind} cannot be lowered"
            case _:
                continue
        found.append(FloatOperation(name=op.name, reason=reason))
    return found
