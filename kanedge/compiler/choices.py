"""The compiler's choices as a checkpoint stores them, so that it exports with no data at hand.

They hold the whole integer graph, with its ranges, tables and rounded weights, each tensor's
histogram, and what the gate found. No image is among them.
"""

import base64
import hashlib
import zlib
from dataclasses import fields
from typing import Any, Literal

from safetensors.torch import load, save
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.validation.per_task import AnyScore
from kanedge.runtime.spec import Record, Spec

_KINDS = {
    kind.__name__: kind
    for kind in (
        g.Conv,
        g.Basis,
        g.Ramps,
        g.Add,
        g.Relu,
        g.Concat,
        g.MaxPool,
        g.Resize,
        g.Shuffle,
        g.Reshape,
        g.Mean,
        g.Excite,
        g.Norm,
        g.Foreign,
    )
}


class StoredGraph(Record):
    ops: list[dict[str, Any]]
    histograms: dict[str, tuple[float, float]]
    """Each tensor's lowest and highest value. Its counts are in `tensors`."""
    tensors: str
    """Safetensors, deflated, in base 64."""
    real: list[AnyScore]
    drawn: AnyScore
    repairs: list[str]

    def loaded_tensors(self) -> dict[str, Tensor]:
        return load(zlib.decompress(base64.b64decode(self.tensors)))

    def loaded_histograms(self) -> dict[str, Histogram]:
        counts = self.loaded_tensors()
        return {n: Histogram(*ends, counts[f"{n}/counts"]) for n, ends in self.histograms.items()}


class Choices(StoredGraph):
    """Its own graph is the CPU's."""

    weights_sha256: str
    """Of the weights and preprocessing that these choices were made for."""
    version: Literal[1, 2] = 1
    """From 2 on, a graph for GPUs was looked for too."""
    gpu: StoredGraph | None = None


def weights_digest(network: nn.Module, spec: Spec) -> str:
    digest = hashlib.sha256(repr((spec.size, *spec.scaling)).encode())
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def pack(graph: g.Graph, histograms: dict[str, Histogram]) -> dict[str, Any]:
    """The fields of `StoredGraph` that describe the graph."""
    tensors = {f"{name}/counts": histogram.counts for name, histogram in histograms.items()}
    ops = []
    for op in graph.ops:
        entry: dict[str, Any] = {"op": type(op).__name__}
        for key, value in ((field.name, getattr(op, field.name)) for field in fields(op)):
            if key == "weight" and isinstance(op, g.Conv) and op.step is not None:
                value = op.integer_weight().char()
            if isinstance(value, Tensor):
                tensors[f"{op.name}/{key}"] = value.detach().contiguous().clone()
            elif isinstance(value, g.Grid):
                entry[key] = {"scale": value.scale, "zero": value.zero}
            elif not isinstance(value, nn.Module):
                entry[key] = value
        ops.append(entry)
    return {
        "ops": ops,
        "histograms": {name: (h.low, h.high) for name, h in histograms.items()},
        "tensors": base64.b64encode(zlib.compress(save(tensors))).decode(),
    }


def _upgraded(entry: dict[str, Any]) -> dict[str, Any]:
    """Checkpoints of format 1 and 2 knew only two axes."""
    if "height" in entry:
        return entry | {"sides": [entry["height"], entry["width"]]}
    return entry | {"factors": [entry["factor"]] * 2} if "factor" in entry else entry


def unpack(choices: StoredGraph, traced: g.Graph) -> g.Graph:
    """The integer graph again. `traced` supplies the torch modules that it refers to."""
    tensors = choices.loaded_tensors()
    ops = []
    for entry in map(_upgraded, choices.ops):
        kind = _KINDS[entry["op"]]
        values: dict[str, Any] = {}
        for key in (field.name for field in fields(kind)):
            value = tensors.get(f"{entry['name']}/{key}", entry.get(key))
            if key in ("layer", "module"):
                value = getattr(traced.by_name[entry["name"]], key)
            elif isinstance(value, dict):
                value = g.Grid(**value)
            values[key] = tuple(value) if isinstance(value, list) else value
        if values.get("step") is not None:
            values["weight"] = values["weight"] * g.along(values["step"], 0, values["weight"])
        ops.append(kind(**values))
    return g.Graph(traced.shape, tuple(ops))
