"""The GPU: its context, pinned buffers and a stream from pycuda, and graph replay from CUDA's own
bindings, because pycuda has none."""

import ctypes
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from kanedge.arrays import Array
from kanedge.errors import CheckFailed, how_to_install, how_to_repair_jetson

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
MEMINFO = Path("/proc/meminfo")
_NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING


class GpuError(CheckFailed):
    """One line, which ends with the command that fixes it."""


def remedy(on_jetson: str, elsewhere: str) -> str:
    return on_jetson if TEGRA_RELEASE.exists() else elsewhere


def how_to_get(extra: str) -> str:
    return remedy(how_to_repair_jetson(), how_to_install(extra))


def has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def require_driver() -> None:
    if not has_driver():
        command = remedy("sudo apt install nvidia-jetpack", "sudo ubuntu-drivers install")
        raise GpuError(f"there is no NVIDIA driver. Run: {command}")


def out_of_memory() -> GpuError:
    command = remedy("sudo systemctl isolate multi-user.target", "nvidia-smi")
    advice = remedy(
        "Stop other programs, or the desktop", "Stop the programs that hold it, listed by"
    )
    return GpuError(f"too little GPU memory is free. {advice}: {command}")


class Gpu:
    """The first visible one. CUDA_VISIBLE_DEVICES chooses among several."""

    def __init__(self) -> None:
        require_driver()
        try:
            from pycuda import driver
        except ImportError as error:
            raise GpuError(f"pycuda cannot be imported ({error}). {how_to_get('gpu')}") from None
        self.driver = driver
        try:
            driver.init()
            device = driver.Device(0)
            # TensorRT and PyTorch work in the primary context too.
            self._context = device.retain_primary_context()
        except driver.MemoryError:
            raise out_of_memory() from None
        except driver.Error as error:
            command = remedy("sudo usermod -aG video,render $USER", "nvidia-smi")
            raise GpuError(f"the NVIDIA driver offers no GPU ({error}). Run: {command}") from None
        self.name: str = device.name()
        self.capability: tuple[int, int] = device.compute_capability()
        self._integrated = device.get_attribute(driver.device_attribute.INTEGRATED)
        # Every Jetson Orin has one name, and they differ in their multiprocessors.
        count = device.get_attribute(driver.device_attribute.MULTIPROCESSOR_COUNT)
        self.identity = repr((self.name, self.capability, count, driver.get_driver_version()))

    @contextmanager
    def current(self) -> Iterator[None]:
        """CUDA's context belongs to a thread, and any thread may call us."""
        try:
            self._context.push()
            try:
                yield
            finally:
                self.driver.Context.pop()
        except self.driver.MemoryError:
            raise out_of_memory() from None
        except self.driver.Error as error:
            raise GpuError(f"the GPU failed ({error}). Run: kanedge doctor") from None

    def free_bytes(self) -> int:
        if self._integrated and MEMINFO.exists():
            # It shares the system's memory, and CUDA leaves out what Linux would reclaim for it.
            return int(re.findall(r"MemAvailable: *(\d+) kB", MEMINFO.read_text())[0]) << 10
        with self.current():
            return self.driver.mem_get_info()[0]


@cache
def gpu() -> Gpu:
    return Gpu()


def graph_bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError:
        return None
    return driver


class CudaStream:
    """A stream with pinned buffers. Make, use and close it with the GPU's context current."""

    def __init__(self, tensors: dict[str, tuple[tuple[int, ...], Any]], given: str) -> None:
        """`tensors` are shapes and types by name. All but `given` are outputs."""
        self._cuda, self._given = gpu().driver, given
        self._stream = self._cuda.Stream(_NON_BLOCKING)
        self.host: dict[str, Array] = {
            n: self._cuda.pagelocked_zeros(*t) for n, t in tensors.items()
        }
        self.device = {name: self._cuda.mem_alloc(a.nbytes) for name, a in self.host.items()}
        self._graph: Any = None

    @property
    def replays(self) -> bool:
        return self._graph is not None

    def _enqueue(self, work: Callable[[int], bool]) -> bool:
        cuda, stream = self._cuda, self._stream
        cuda.memcpy_htod_async(self.device[self._given], self.host[self._given], stream)
        done = work(stream.handle)
        for name in self.host.keys() - {self._given}:
            cuda.memcpy_dtoh_async(self.host[name], self.device[name], stream)
        return done

    def record(self, work: Callable[[int], bool]) -> None:
        """Make the copies and every kernel one launch, if `work` can be captured."""
        if (cuda := graph_bindings()) is None:
            return
        # Other threads may go on using the GPU meanwhile.
        mode = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        if cuda.cuStreamBeginCapture(self._stream.handle, mode)[0]:
            return
        try:
            done = self._enqueue(work)
        except self._cuda.Error:
            done = False
        finally:
            failed, graph = cuda.cuStreamEndCapture(self._stream.handle)
        if not failed:
            failed, ready = cuda.cuGraphInstantiate(graph, 0) if done else (True, None)
            self._graph = None if failed else ready
            cuda.cuGraphDestroy(graph)
        if failed:
            logging.getLogger("kanedge").info("No CUDA graph: kernels are launched one by one.")

    def run(self, work: Callable[[int], bool]) -> bool:
        """`work` queues kernels on the stream that it is given, and says whether it could."""
        if self.replays:
            done = not graph_bindings().cuGraphLaunch(self._graph, self._stream.handle)[0]
        else:
            done = self._enqueue(work)
        self._stream.synchronize()
        return done

    def close(self) -> None:
        if self.replays:
            graph_bindings().cuGraphExecDestroy(self._graph)
        self._graph = self._stream = None
        self.host.clear()
        self.device.clear()
