"""Finding TensorRT, and building a plan with it. Versions 10 and 11 and TensorRT for RTX take the
same calls, because the ONNX file states every precision."""

import importlib
import re
import threading
from collections import deque
from functools import cache
from importlib.util import find_spec
from typing import Any

from rich.progress import Progress, TaskID

from kanedge.errors import pip_command
from kanedge.progress import console
from kanedge.runtime.backends.cuda import GpuError, how_to_get, out_of_memory, remedy

RTX = "tensorrt_rtx"
_OUT_OF_MEMORY = re.compile(r"out ?of ?memory|insufficient (memory|workspace)", re.IGNORECASE)
_logged_errors: deque[str] = deque(maxlen=50)


def installed() -> str | None:
    """Classic TensorRT comes first: it times its kernels on the GPU itself."""
    return next(filter(find_spec, ("tensorrt", RTX)), None)


def library() -> Any:
    if (name := installed()) is None:
        raise GpuError(f"this Python has no TensorRT. {how_to_get('rtx')}")
    try:
        trt = importlib.import_module(name)
    except (ImportError, OSError) as error:
        raise GpuError(f"{name} cannot be imported ({error}). {how_to_get('rtx')}") from None
    if name != RTX and int(trt.__version__.split(".")[0]) < 10:
        upgrade = pip_command("--upgrade", "tensorrt")
        advice = remedy("Upgrade to JetPack 6.1 or newer", f"Run: {upgrade}")
        raise GpuError(f"TensorRT {trt.__version__} is older than 10. {advice}")
    return trt


@cache
def logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given, for the life of the process."""

    class Logger(trt.ILogger):  # type: ignore[misc]
        transcript: list[str] | None = None

        def log(self, severity: Any, message: str) -> None:
            if self.transcript is not None:
                self.transcript.append(message)
            if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
                _logged_errors.append(message)

    return Logger()


def failure(what: str, *causes: str) -> GpuError:
    """TensorRT returns None or False, and tells only its logger why."""
    said = [*causes, *_logged_errors.copy()]
    _logged_errors.clear()
    if any(map(_OUT_OF_MEMORY.search, said)):
        return out_of_memory()
    cause = " ".join(said[0].split())[:300] if said else "it gave no reason"
    return GpuError(f"TensorRT cannot {what} ({cause}). Run: kanedge doctor")


def _monitor(trt: Any, bars: Progress, interrupted: threading.Event) -> Any:
    tasks: dict[str, TaskID] = {}

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc]
        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            tasks[phase_name] = bars.add_task(phase_name[:40].replace("[", "("), total=num_steps)

        def step_complete(self, phase_name: str, step: int) -> bool:
            try:
                if phase_name in tasks:
                    bars.update(tasks[phase_name], completed=step + 1)
            except KeyboardInterrupt:  # It cannot pass through TensorRT.
                interrupted.set()
            return not interrupted.is_set()

        def phase_finish(self, phase_name: str) -> None:
            if phase_name in tasks:
                bars.remove_task(tasks.pop(phase_name))

    return Monitor()


class PlanBuilder:
    def __init__(self, trt: Any, graph: bytes) -> None:
        _logged_errors.clear()
        self._trt, log = trt, logger(trt)
        self._builder = trt.Builder(log)
        typed = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
        self.network = self._builder.create_network(typed)
        self._parser = parser = trt.OnnxParser(self.network, log)  # It owns the weights.
        if not parser.parse(graph):
            errors = (str(parser.get_error(index)) for index in range(parser.num_errors))
            raise failure("read the graph", *errors)
        self.config = self._builder.create_builder_config()

    def for_this_gpu(self, workspace_bytes: int, timings: bytes | None) -> None:
        trt, config = self._trt, self.config
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, workspace_bytes)
        if trt.__name__ == RTX:  # It times nothing, and by default leaves out Turing GPUs.
            config.num_compute_capabilities = 1
            config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
        else:
            config.set_timing_cache(config.create_timing_cache(timings or b""), False)

    def timings(self) -> bytes | None:
        if self._trt.__name__ == RTX or (found := self.config.get_timing_cache()) is None:
            return None
        return bytes(found.serialize())

    def build(self) -> bytes:
        interrupted = threading.Event()
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
            self.config.progress_monitor = _monitor(self._trt, bars, interrupted)
            plan = self._builder.build_serialized_network(self.network, self.config)
        if interrupted.is_set():
            raise KeyboardInterrupt
        if plan is None:
            raise failure("build an engine")
        return bytes(plan)
