"""U-KAN under TensorRT beside a plain FP16 export, and leaf's frame rate.

Layer counts need only TensorRT for RTX. The timings need a GPU, and are left out without one.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import harness  # noqa: F401  It puts the tests on the path.
import numpy as np
import torch

import kanedge
from kanedge.compiler.validation.data import synthetic_for
from kanedge.models import registry
from kanedge.models.checkpoint import Checkpoint, load_checkpoint
from kanedge.runtime import backends
from kanedge.runtime.backends import cuda, tensorrt_builder
from kanedge.runtime.bundle import logit_gap
from kanedge.runtime.timing import latencies
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import spec_for
from kanedge.tools.bench.baselines import baseline_half
from kanedge.tools.bench.layers import built_layers
from kanedge.tools.bench.routes import baseline_input, baseline_tensorrt
from tests.compiler.networks import lower_for_all, on_onnxruntime


def untrained_ukan(quick):
    torch.manual_seed(0)
    spec = spec_for(("background", "leaf", "lesion"), size=(64, 64) if quick else (256, 256))
    options = {"widths": (32, 32, 32)} if quick else {}
    return Checkpoint(registry.build("ukan", spec, options).eval(), spec)


def timings(model, files, pixels, seconds):
    """Our whole predict, but the baseline network alone, with its copies."""

    def median(call, given):
        return float(np.median(latencies(partial(call, given), seconds)))

    baseline = median(
        baseline_tensorrt(files["baseline"]), baseline_input(pixels, model.spec).astype("f2")
    )
    figures = {"ukan_baseline_fp16_ms": baseline}
    for name in backends.GPU_NAMES:
        kind = name[-4:]
        engine = backends.start(name, files[kind], 1)
        expected = on_onnxruntime(files[kind]).logits(pixels)
        assert logit_gap(engine.logits(pixels), expected) < 0.1 * logit_gap(expected, 0)
        figures[f"ukan_{kind}_ms"] = median(ImagePredictor(model.spec, engine).predict, pixels)
        figures[f"ukan_{kind}_speedup"] = baseline / figures[f"ukan_{kind}_ms"]
        leaf = kanedge.load("leaf", backend=name)
        figures[f"leaf_{kind}_fps"] = 1000 / median(
            leaf.predict, synthetic_for(leaf.spec).images[0]
        )
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--checkpoint", type=Path, help="a trained U-KAN; by default, random weights"
    )
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if not (library := tensorrt_builder.installed()):
        print("TensorRT", file=sys.stderr)
        sys.exit(77)
    model = (
        load_checkpoint(options.checkpoint) if options.checkpoint else untrained_ukan(options.quick)
    )
    images = synthetic_for(model.spec).images
    files = lower_for_all(model, images)[1] | {"baseline": baseline_half(model)}
    figures = {}
    if library == tensorrt_builder.RTX:
        for kind, file in files.items():
            layers = built_layers(file)
            figures |= {
                f"ukan_{kind}_parsed_layers": layers.parsed,
                f"ukan_{kind}_built_layers": layers.built,
            }
        assert 5 * figures["ukan_int8_parsed_layers"] <= figures["ukan_baseline_parsed_layers"]
    try:
        figures |= timings(model, files, images[0], 0.1 if options.quick else 3)
    except cuda.GpuError as error:
        print(f"No timings: {error}", file=sys.stderr)
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
