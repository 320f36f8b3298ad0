"""Where `leaf`'s time goes in a frame, and how near its network comes to the core's INT8 peak.

One thread, in CPU time. Each stage is timed by itself, so its code and data are in the cache.
Prints JSON.
"""

import json
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import onnx
import typer
from harness.jobs import CAMERA_SIZES, camera_frames
from harness.timing import in_turn, on_next
from onnx import TensorProto, helper, numpy_helper

import kanedge
from kanedge import shipped
from kanedge.arrays import Rgb
from kanedge.io.raw import unpacked
from kanedge.metrics import severity
from kanedge.runtime import backends
from kanedge.runtime.backends.onnxruntime import session
from kanedge.runtime.bundle import GRAPH
from kanedge.runtime.masks import class_mask
from kanedge.tasks.images.quality import marks
from kanedge.tasks.images.resize import network_input
from kanedge.tasks.images.spec import ImageSpec

Calls = dict[str, Callable[[], object]]
_WIDE, _MAP = 256, (32, 40)


def multiply_adds(bundle: Path) -> int:
    """Of its convolutions."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(bundle / GRAPH)).graph
    shapes = {v.name: [d.dim_value for d in v.type.tensor_type.shape.dim] for v in graph.value_info}
    return sum(
        math.prod(shapes[node.output[0]]) * math.prod(shapes[node.input[1]][1:])
        for node in graph.node
        if node.op_type == "Conv"
    )


def wide_convolution() -> Callable[[], object]:
    """A 3x3 one in INT8, which is as fast as this core multiplies."""
    rng, scale = np.random.default_rng(0), np.float32(0.01)
    weight = rng.integers(-64, 64, (_WIDE, _WIDE, 3, 3), np.int8)
    values = scale, np.uint8(0), weight, scale, np.int8(0), scale, np.uint8(0)
    constants = [numpy_helper.from_array(np.asarray(v), f"c{at}") for at, v in enumerate(values)]
    nodes = [
        helper.make_node("Transpose", ["x"], ["first"], perm=[0, 3, 1, 2]),
        helper.make_node(
            "QLinearConv", ["first", *(c.name for c in constants)], ["y"], pads=[1] * 4
        ),
        helper.make_node("Transpose", ["y"], ["last"], perm=[0, 2, 3, 1]),
    ]
    x = rng.integers(0, 255, (1, *_MAP, _WIDE), np.uint8)
    ends = ([helper.make_tensor_value_info(n, TensorProto.UINT8, x.shape)] for n in ("x", "last"))
    graph = helper.make_graph(nodes, "peak", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return partial(session(model.SerializeToString(), 1).run, None, {"x": x})


def resizes(frames: list[Rgb], spec: ImageSpec, label: str) -> Calls:
    def from_raw(packing: str, samples: Rgb) -> Rgb:
        return network_input(unpacked(samples, packing, spec.size), spec)

    pairs = [cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_YUYV) for rgb in frames]
    mosaics = [rgb[..., :1].copy() for rgb in frames]  # Their values do not bear on the time.
    return {
        f"resize RGB, {label}": partial(on_next, partial(network_input, spec=spec), cycle(frames)),
        f"resize YUYV, {label}": partial(on_next, partial(from_raw, "yuyv"), cycle(pairs)),
        f"resize Bayer, {label}": partial(on_next, partial(from_raw, "rggb"), cycle(mosaics)),
    }


def main(
    model: Annotated[str, typer.Option(help="A bundle to time in place of leaf.")] = "leaf",
    photos: Annotated[Path | None, typer.Option(help="JPEGs. By default, synthetic.")] = None,
    quick: bool = False,
) -> None:
    cv2.setNumThreads(1)
    loaded = {name: kanedge.load(model, 1, name) for name in backends.installed()}
    ours = loaded[backends.NAMES[0]]
    spec, results = ours.spec, list(map(ours.predict, camera_frames(ours.spec.size, photos)))
    stages = {
        f"network on {n}": lambda r, m=m: m.backend.logits(r.pixels) for n, m in loaded.items()
    }
    stages |= {
        "mask": lambda r: class_mask(r.logits, spec.size),
        "leaves and lesions": lambda r: severity.leaves(r.network_mask, spec, r.size),
        "quality marks": lambda r: marks(r.pixels, r.network_mask, spec, r.ood_score),
    }
    calls: Calls = {name: partial(on_next, call, cycle(results)) for name, call in stages.items()}
    calls["peak"] = wide_convolution()
    for label, size in CAMERA_SIZES.items():
        calls |= resizes(camera_frames(size, photos), spec, label)
    times = in_turn(calls, 1 if quick else 10, 1 if quick else 12, time.process_time)
    peak = math.prod(_MAP) * 9 * _WIDE**2 / times.pop("peak") / 1e6
    work = multiply_adds(shipped.locate(model)) / 1e9
    figures = {f"{name}, ms": ms for name, ms in times.items()}
    figures |= {"peak, G multiply-adds a second": peak, "network, G multiply-adds": work}
    for name in loaded:
        figures[f"share of the peak on {name}"] = 1000 * work / times[f"network on {name}"] / peak
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}, indent=1))


if __name__ == "__main__":
    typer.run(main)
