"""What the compiler needs to know of a back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from kanedge.arrays import Rgb
from kanedge.compiler import graph as g
from kanedge.compiler.quantization.calibrate import Histogram
from kanedge.compiler.targets.emitter import Emitter
from kanedge.runtime import backends
from kanedge.runtime.backends.base import Backend


@dataclass(frozen=True)
class Target:
    """One back end at one precision."""

    precision: Literal["int8", "fp16", "fp32"]
    backend: ClassVar[str]
    emitter: ClassVar[type[Emitter]]
    device: ClassVar[Literal["cpu", "gpu"]] = "cpu"
    qualifier: ClassVar[str] = ""
    """Follows "this export" in messages."""
    uses_tables: ClassVar[bool] = True
    """Whether KAN layers run as look-up tables, so that each column costs time."""
    min_tolerance: ClassVar[float] = 2e-3
    """Of the self-check, as a share of the logits' size."""

    @property
    def name(self) -> str:
        """In a bundle, its file is model.NAME.onnx."""
        return self.backend

    @property
    def siblings(self) -> tuple["Target", ...]:
        """Targets that run the same graph, from a file of their own."""
        return ()

    def legalize(self, graph: g.Graph, histograms: dict[str, Histogram], loss: float) -> g.Graph:
        """An INT8 graph in terms that the back end has. A KAN layer may lose `loss` of variance."""
        return graph

    def emit(self, graph: g.Graph, samples: Sequence[Rgb] = ()) -> tuple[bytes, list[str]]:
        """The ONNX file, and notes for the report. `samples` show how large activations get."""
        return self.emitter(graph).onnx(), []

    def load(self, onnx: bytes, threads: int) -> Backend:
        """Runs the file on this machine, for the gate."""
        return backends.start(self.backend, onnx, threads)
