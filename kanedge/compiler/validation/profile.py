"""Where a graph's time goes on onnxruntime."""

import json
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from onnxruntime import InferenceSession, SessionOptions

from kanedge.arrays import Rgb
from kanedge.runtime.pixels import with_alpha

_RUNS = 5


def integer_time_pct(onnx: bytes, pixels: Rgb) -> float:
    """The share spent in nodes that neither take nor give a map of floats."""
    with TemporaryDirectory() as folder:
        options = SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        running = InferenceSession(
            onnx, options, ["CPUExecutionProvider"], disabled_optimizers=["WeightBiasQuantization"]
        )
        for _ in range(_RUNS):
            running.run(None, {"pixels": with_alpha(pixels)[None]})
        events = json.loads(Path(running.end_profiling()).read_bytes())
    times: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for event in events:
        if event["name"].endswith("_kernel_time"):
            ends = event["args"]["input_type_shape"][:1] + event["args"]["output_type_shape"]
            times[event["name"], not any("float" in end for end in ends)].append(event["dur"])
    in_integers = sum(min(seen) for (_, integer), seen in times.items() if integer)
    return round(100 * in_integers / max(1, sum(map(min, times.values()))), 1)
