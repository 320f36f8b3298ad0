"""Writing graphs that passed the gate as a bundle."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

from kanedge.compiler.targets.base import Target
from kanedge.compiler.validation import report
from kanedge.compiler.validation.profile import integer_time_pct
from kanedge.compiler.validation.validator import Compiled, Validator
from kanedge.runtime import backends, bundle


def package(
    graphs: Sequence[Compiled], main: Target, validator: Validator, platform: str, out: Path
) -> report.ExportReport:
    """The first of `graphs` is the CPU's. That of `main` becomes model.onnx."""
    (cpu, *others), pixels = graphs, validator.synthetic.images[0]
    exact = validator.reference.logits(pixels)
    if cpu.graph.centred:  # That moved the class logits against any planes after them.
        exact[: cpu.graph.classes] -= exact[: cpu.graph.classes].mean(0)

    def file(target: Target) -> str:
        return bundle.GRAPH if target == main else f"model.{target.name}.onnx"

    def expected(compiled: Compiled) -> bundle.Expected:
        """Another processor rounds differently, and ends up about as far off as rounding is."""
        logits = compiled.load().logits(pixels)
        signal, gap = (bundle.logit_gap(logits, other) for other in (0 * logits, exact))
        least = compiled.target.min_tolerance * signal
        return bundle.Expected(logits, float(np.clip(2 * gap, least, 0.1 * signal)))

    files = {file(compiled.target): compiled.onnx for compiled in graphs}
    by_backend = {compiled.target.name: file(compiled.target) for compiled in others}
    if cpu.target != main:
        by_backend |= dict.fromkeys(backends.NAMES, file(cpu.target))
    for sibling in cpu.target.siblings:
        by_backend[sibling.name], files[file(sibling)] = file(sibling), sibling.emit(cpu.graph)[0]

    described = {file(compiled.target): report.describe(compiled) for compiled in graphs}
    predict = validator.gate_against(validator.reference, []).predict
    seconds = repeat(partial(predict, cpu.load(), pixels), repeat=9, number=1)
    summary = report.ExportReport(
        **dict(described.pop(bundle.GRAPH)),
        limits=validator.limits,
        predict_ms=round(1000 * float(np.median(seconds)), 2),
        integer_time_pct=integer_time_pct(cpu.onnx, pixels)
        if cpu.target.precision == "int8"
        else None,
        others=described,
    )
    on_cpu, on_others = expected(cpu), {other.target.name: expected(other) for other in others}
    files[bundle.PROBE] = bundle.pack_probe(pixels, on_cpu.logits, on_others)
    files[bundle.REPORT] = summary.model_dump_json(indent=2).encode() + b"\n"
    manifest = bundle.Manifest(
        precision=summary.precision,
        target=platform,
        spec=validator.model.spec,
        graphs=by_backend,
        tolerance=on_cpu.tolerance,
    )
    bundle.write_bundle(out, manifest, files, lambda written: written.start(cpu.target.backend, 1))
    return summary
