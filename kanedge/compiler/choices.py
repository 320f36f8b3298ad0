"""The compiler's choices as a checkpoint stores them, so that it exports with no data at hand.

They hold the whole integer graph, with its ranges, tables and rounded weights, each tensor's
histogram, and what the gate found. No image is among them.
"""

import base64
import hashlib
import re
import zlib
from dataclasses import fields, replace
from typing import Any, Literal

from safetensors.torch import load, save
from torch import Tensor, nn

from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.validation.gate import Score
from kanedge.compiler.validation.validator import Compiled
from kanedge.models.checkpoint import Checkpoint
from kanedge.runtime.spec import Record, Spec

_STORED_NAMES = {"quant": "grid", "input_quant": "input_grid"}
"""Fields that the format calls by other names."""


def _stored(name: str) -> str:
    return _STORED_NAMES.get(name, name)


class StoredGraph(Record):
    ops: list[dict[str, Any]]
    histograms: dict[str, tuple[float, float]]
    """Each tensor's lowest and highest value. Its counts are in `tensors`."""
    tensors: str
    """Safetensors, deflated, in base 64."""
    real: list[dict[str, Any]]
    drawn: dict[str, Any]
    """The gate's scores on real sets, and on synthetic inputs."""
    repairs: list[str]

    def loaded_tensors(self) -> dict[str, Tensor]:
        return load(zlib.decompress(base64.b64decode(self.tensors)))

    def loaded_histograms(self) -> dict[str, Histogram]:
        counts = self.loaded_tensors()
        return {n: Histogram(*ends, counts[f"{n}/counts"]) for n, ends in self.histograms.items()}


class Verdict(Record):
    """How the search at the end of training came out. It stands alone if no graph passed."""

    weights_sha256: str
    """Of the weights and preprocessing that it was made for."""
    version: Literal[1, 2, 3] = 1
    """From 2 on, a graph for GPUs was looked for too. From 3 on, a refusal is kept."""
    data_sha256: str = ""
    refusal: str | None = None
    """Why the first target that has no graph has none."""


class Choices(StoredGraph, Verdict):
    """Its own graph is the CPU's."""

    gpu: StoredGraph | None = None


def stored_verdict(model: Checkpoint[Spec]) -> Verdict | None:
    """None if there is none, or if the weights have changed since."""
    if not model.choices:
        return None
    kind = Choices if '"ops":' in model.choices else Verdict
    verdict = kind.checked("stored choices", model.choices)
    return verdict if verdict.weights_sha256 == weights_digest(model.network, model.spec) else None


def weights_digest(network: nn.Module, spec: Spec) -> str:
    digest = hashlib.sha256(repr((spec.size, *spec.scaling)).encode())
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


def pack(compiled: Compiled, synthetic: Score) -> dict[str, Any]:
    """The fields of a `StoredGraph`."""
    histograms = compiled.histograms if compiled.target.device == "cpu" else {}
    tensors = {f"{name}/counts": histogram.counts for name, histogram in histograms.items()}
    ops = []
    for op in compiled.graph.ops:
        entry: dict[str, Any] = {"op": type(op).__name__}
        for key, value in ((_stored(field.name), getattr(op, field.name)) for field in fields(op)):
            if key == "weight" and isinstance(op, g.Conv) and op.step is not None:
                value = op.integer_weight().char()
            if isinstance(value, Tensor):
                tensors[f"{op.name}/{key}"] = value.detach().contiguous().clone()
            elif isinstance(value, g.QuantParams):
                entry[key] = {"scale": value.scale, "zero": value.zero}
            elif not isinstance(value, nn.Module):
                entry[key] = value
        ops.append(entry)
    return {
        "ops": ops,
        "histograms": {name: (h.low, h.high) for name, h in histograms.items()},
        "tensors": base64.b64encode(zlib.compress(save(tensors))).decode(),
        "real": [score.model_dump() for score in compiled.scores],
        "drawn": synthetic.model_dump(),
        "repairs": compiled.repairs,
    }


def _upgraded(entry: dict[str, Any]) -> dict[str, Any]:
    """Checkpoints of format 1 and 2 knew only two axes. Up to 3, a module's inputs ran back."""
    if entry["op"] == "Foreign":
        return entry | {"op": "FloatFallback", "inputs": entry["inputs"][::-1]}
    if "height" in entry:
        return entry | {"sides": [entry["height"], entry["width"]]}
    return entry | {"factors": [entry["factor"]] * 2} if "factor" in entry else entry


def unpack(choices: StoredGraph, traced: g.Graph) -> g.Graph:
    """The integer graph again. `traced` supplies the torch modules that it refers to."""
    tensors, ops = choices.loaded_tensors(), []
    # Up to format 3, a layer's name was made an identifier.
    by_name = {re.sub(r"^(?=\d)|\W", "_", op.name): op for op in traced.ops} | traced.by_name
    kinds = {k.__name__: k for k in (*g.Op.__subclasses__(), *g.Move.__subclasses__())}
    for entry in map(_upgraded, choices.ops):
        kind = kinds[entry["op"]]
        values: dict[str, Any] = {}
        for key in (field.name for field in fields(kind)):
            value = tensors.get(f"{entry['name']}/{key}", entry.get(_stored(key)))
            if key in ("layer", "module", "function"):
                value = getattr(by_name[entry["name"]], key)
            elif isinstance(value, dict):
                value = g.QuantParams(**value)
            if value is not None:  # Otherwise it has its default, as do fields added since.
                values[key] = tuple(value) if isinstance(value, list) else value
        if values.get("step") is not None:
            values["weight"] = values["weight"] * g.along(values["step"], 0, values["weight"])
        ops.append(kind(**values))
    return replace(traced, ops=tuple(ops))
