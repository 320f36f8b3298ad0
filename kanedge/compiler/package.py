"""Writing a graph that passed the gate as a bundle."""

import time
from pathlib import Path

import numpy as np

from kanedge.arrays import Rgb
from kanedge.compiler import report
from kanedge.compiler.build import Verdict
from kanedge.compiler.emit import Emitter
from kanedge.compiler.emit_openvino import OpenVinoEmitter
from kanedge.compiler.evidence import drawn_set
from kanedge.compiler.gate import Limits
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.runtime import backends, bundle
from kanedge.runtime.predictor import Predictor
from kanedge.runtime.result import resize_logits


def _milliseconds(predictor: Predictor, pixels: Rgb) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        predictor.predict(pixels)
        times.append(time.perf_counter() - start)
    return round(1000 * float(np.median(times)), 2)


def package(
    model: Checkpoint, verdict: Verdict, limits: Limits, precision: str, target: str, out: Path
) -> report.Report:
    graph, spec = verdict.compiled.graph, model.spec
    files, own_graphs = {bundle.GRAPH: Emitter(graph).onnx()}, {}
    if precision == "int8":
        own_graphs["openvino"] = "model.openvino.onnx"
        files[own_graphs["openvino"]] = OpenVinoEmitter(graph).onnx()

    engine = backends.start("onnxruntime", files[bundle.GRAPH], 1)
    pixels = drawn_set(spec.size).images[0]
    logits = engine.logits(pixels)
    exact = resize_logits(TorchBackend(model.network, spec).logits(pixels), logits.shape[:0:-1])
    # Another processor rounds differently, and ends up about as far off as rounding itself is.
    signal = bundle.logit_gap(logits, np.zeros_like(logits))
    tolerance = float(np.clip(2 * bundle.logit_gap(logits, exact), 2e-3 * signal, 0.1 * signal))

    summary = report.Report(
        precision=precision,
        judged_by=verdict.judged_by,
        note=report.NOTES[verdict.judged_by],
        limits=limits,
        scores=verdict.compiled.scores,
        stored_scores=verdict.stored_scores,
        repairs=verdict.compiled.repairs,
        columns=report.columns(graph),
        ranks=report.ranks(graph),
        in_float=report.float_operations(graph) if precision == "int8" else [],
        multiply_adds=sum(graph.multiplies().values()),
        predict_ms=_milliseconds(Predictor(spec, engine), pixels),
    )
    files[bundle.PROBE] = bundle.pack_probe(pixels, logits)
    files[bundle.REPORT] = summary.model_dump_json(indent=2).encode() + b"\n"
    manifest = bundle.Manifest(
        precision=precision, target=target, spec=spec, graphs=own_graphs, tolerance=tolerance
    )
    bundle.write_bundle(out, manifest, files, lambda written: written.start("onnxruntime", 1))
    return summary
