"""What an export did and what the gate found, as the bundle's report.json has it."""

from pydantic import SerializeAsAny

from kanedge.compiler import graph as g
from kanedge.compiler.validation.gate import Limits, Score
from kanedge.compiler.validation.validator import Compiled, JudgedBy
from kanedge.runtime.spec import Record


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

    def changes(self) -> list[str]:
        """The repairs, and each layer that is left in float."""
        lines = [f"Changed: {repair}" for repair in self.repairs]
        for reason in dict.fromkeys(op.reason for op in self.in_float):
            layers = ", ".join(op.name for op in self.in_float if op.reason == reason)
            lines.append(f"In float, as {reason}: {layers}")
        return lines


class ExportReport(GraphReport):
    """Its own figures are those of model.onnx."""

    limits: Limits
    predict_ms: float
    """Of the CPU's graph, on one thread of the exporting machine. The gate never refuses on it."""
    integer_time_pct: float | None = None
    """The share of the CPU's INT8 graph's time that is spent on integers."""
    others: dict[str, GraphReport]
    """By file."""

    def lowering(self) -> list[str]:
        """How much of an INT8 export is in integers, and whether any of that is a KAN."""
        if self.integer_time_pct is None:
            return []
        count = max(len(graph.columns) for graph in (self, *self.others.values()))
        hint = " Any that the network has are named above, in float." if self.in_float else ""
        return [
            f"KAN layers lowered to tables: {count}"
            if count
            else f"No KAN layer was lowered.{hint}",
            f"{self.integer_time_pct:.0f}% of the network's time on a CPU is in integers",
        ]


_NOTES: dict[JudgedBy, str] = {
    "labelled images": "Compared with the checkpoint against labels, on held-out data.",
    "unlabelled images": "With no labels, only agreement with the checkpoint was measured.",
    "stored choices": "No data was given. The checkpoint's stored choices, checked on real "
    "data when training ended, were replayed, and synthetic inputs did as well as they did then.",
    "stored ranges": "No images were given, and no real image has checked this graph. It is the "
    "checkpoint's stored CPU graph, recast. That one's figures on real images stay within half "
    "the limits when scaled by how much more this one errs on synthetic images.",
    "drawn images": "No data was given. Agreement was confirmed on synthetic inputs only.",
}


def describe(compiled: Compiled) -> GraphReport:
    precision, columns, ranks, in_float = compiled.target.precision, {}, {}, {}
    for op in compiled.graph.ops:
        match op:
            case g.Ramps():
                columns[op.name.removesuffix("_basis")] = len(op.slope)
            case g.Basis() if op.table is not None:
                columns[op.name.removesuffix("_basis")] = op.table.shape[2]
            case g.Norm():
                in_float[op.name] = "LayerNorm has no integer form"
            case g.GroupNorm():
                in_float[op.name] = "InstanceNorm and GroupNorm have no integer form"
            case g.Activation() if not op.quant and compiled.target.uses_tables:
                in_float[op.name] = f"{op.kind} lies beside an operation in float"
            case g.FloatFallback() if op.kind:
                in_float[op.name] = f"{op.kind} cannot be lowered"
            case g.Conv():
                if op.step is None:
                    in_float[op.name] = "the gate kept it in float"
                if op.name.endswith("_narrow"):
                    ranks[op.name.removesuffix("_narrow")] = len(op.weight)
    floats = [FloatOperation(name=name, reason=reason) for name, reason in in_float.items()]
    return GraphReport(
        precision=precision,
        judged_by=compiled.judged_by,
        note=_NOTES[compiled.judged_by],
        scores=list(compiled.scores),
        stored_scores=list(compiled.stored_scores),
        repairs=compiled.repairs,
        columns=columns,
        ranks=ranks,
        in_float=floats if precision == "int8" else [],
        multiply_adds=sum(compiled.graph.multiply_adds().values()),
    )
