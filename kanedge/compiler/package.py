"""Writing a graph that passed the gate as a bundle."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from kanedge.arrays import Array, Rgb
from kanedge.compiler.build import CPU_INT8, Verdict
from kanedge.compiler.quantization.search import on_onnxruntime
from kanedge.compiler.targets.onnxruntime import OnnxRuntimeEmitter
from kanedge.compiler.targets.openvino import OpenVinoEmitter
from kanedge.compiler.validation import report
from kanedge.compiler.validation.gate import Limits
from kanedge.compiler.validation.per_task import synthetic_for
from kanedge.models.checkpoint import Checkpoint
from kanedge.models.forward import TorchBackend
from kanedge.runtime import backends, bundle
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.tasks.images.spec import ImageSpec

# Shares of the logits' size. A GPU may add in FP16 or TF32, where onnxruntime adds in FP32.
_LEAST_STRAY, _LEAST_GPU_STRAY = 2e-3, 1e-2


def _milliseconds(spec: Spec, engine: Backend, pixels: Rgb) -> float:
    call: Callable[[Rgb], object] = engine.logits
    if isinstance(spec, ImageSpec):
        call = partial(ImagePredictor(spec, engine).run, size=spec.size)
    times = []
    for _ in range(9):
        start = time.perf_counter()
        call(pixels)
        times.append(time.perf_counter() - start)
    return round(1000 * float(np.median(times)), 2)


def _described(kind: str, verdict: Verdict) -> report.GraphReport:
    graph, precision = verdict.compiled.graph, kind.split("-")[1]
    return report.GraphReport(
        precision=precision,
        judged_by=verdict.judged_by,
        note=report.NOTES[verdict.judged_by],
        scores=list(verdict.compiled.scores),
        stored_scores=list(verdict.stored_scores),
        repairs=verdict.compiled.repairs,
        columns=report.columns(graph),
        ranks=report.ranks(graph),
        in_float=report.float_operations(graph) if precision == "int8" else [],
        multiply_adds=sum(graph.multiplies().values()),
    )


def _expected(logits: Array, exact: Array, least: float) -> bundle.Expected:
    """Another processor rounds differently, and ends up about as far off as rounding itself is."""
    signal = bundle.logit_gap(logits, np.zeros_like(logits))
    gap = bundle.logit_gap(logits, exact)
    return bundle.Expected(logits, float(np.clip(2 * gap, least * signal, 0.1 * signal)))


def package(
    model: Checkpoint[Any],
    verdicts: dict[str, Verdict],
    main: str,
    limits: Limits,
    target: str,
    out: Path,
) -> report.Report:
    """`verdicts` are by kind of graph, the CPU's first. `main` is the kind that is model.onnx."""
    (cpu, *gpus), spec = verdicts, model.spec
    names = {kind: bundle.GRAPH if kind == main else f"model.{kind}.onnx" for kind in verdicts}
    graph = verdicts[cpu].compiled.graph
    files = {names[cpu]: OnnxRuntimeEmitter(graph).onnx()}
    files |= {names[kind]: verdicts[kind].compiled.file for kind in gpus}
    graphs = {kind: names[kind] for kind in gpus}
    if cpu != main:
        graphs |= dict.fromkeys(backends.NAMES, names[cpu])
    if cpu == CPU_INT8:
        graphs["openvino"] = "model.openvino.onnx"
        files[graphs["openvino"]] = OpenVinoEmitter(graph).onnx()

    engine = backends.start("onnxruntime", files[names[cpu]], 1)
    pixels = synthetic_for(spec).images[0]
    exact = TorchBackend(model.network, spec).logits(pixels)
    on_cpu = _expected(engine.logits(pixels), exact, _LEAST_STRAY)
    on_gpu = {
        kind: _expected(on_onnxruntime(files[names[kind]]).logits(pixels), exact, _LEAST_GPU_STRAY)
        for kind in gpus
    }
    described = {names[kind]: _described(kind, verdict) for kind, verdict in verdicts.items()}
    summary = report.Report(
        **dict(described.pop(bundle.GRAPH)),
        limits=limits,
        predict_ms=_milliseconds(spec, engine, pixels),
        others=described,
    )
    files[bundle.PROBE] = bundle.pack_probe(pixels, on_cpu.logits, on_gpu)
    files[bundle.REPORT] = summary.model_dump_json(indent=2).encode() + b"\n"
    manifest = bundle.Manifest(
        precision=summary.precision,
        target=target,
        spec=spec,
        graphs=graphs,
        tolerance=on_cpu.tolerance,
    )
    bundle.write_bundle(out, manifest, files, lambda written: written.start("onnxruntime", 1))
    return summary
