"""What NVIDIA's builder makes of a graph, by its own account. TensorRT for RTX needs no GPU."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kanedge.runtime.backends import tensorrt_builder

_LAYER = re.compile(r"^Name: .*?, LayerType: (\w+), Inputs: (.*)$", re.MULTILINE)
_WAITS = ("signal", "wait")


@dataclass(frozen=True)
class Layers:
    parsed: int
    """In the network that the parser gives to the builder, constants aside."""
    built: int
    """In the engine, after the builder's fusions."""
    input_types: dict[str, str]
    """By ONNX node: the type that goes into the convolution or product that it became."""


def _input_types(layers: list[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    # A generated kernel may be a tiny convolution, or only add the bias of one that is listed too.
    for _, layer in sorted(layers, key=lambda layer: layer[0] != "kgen"):
        if found := re.search(r"Datatype: (\w+)", layer):
            yield from ((node, found[1]) for node in re.findall(r"\[ONNX Layer: ([^]]+)]", layer))


def built_layers(graph: bytes) -> Layers:
    """An engine's inspector needs a GPU, but the builder also logs what it would say."""
    trt = tensorrt_builder.library()
    builder = tensorrt_builder.PlanBuilder(trt, graph)
    builder.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    network, log = builder.network, tensorrt_builder.logger(trt)
    kinds = [network.get_layer(index).type for index in range(network.num_layers)]
    parsed = len(kinds) - kinds.count(trt.LayerType.CONSTANT)
    lines: list[str] = []
    log.transcript = lines
    try:
        builder.build()
    finally:
        log.transcript = None
    layers = [found for found in _LAYER.findall("\n".join(lines)) if found[0] not in _WAITS]
    return Layers(parsed, len(layers), dict(_input_types(layers)))
