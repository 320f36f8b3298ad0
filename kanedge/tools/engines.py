"""`kanedge build`: a bundle's GPU engines, built, checked and timed ahead of their first use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kanedge import shipped
from kanedge.cart.detector import FINDER
from kanedge.errors import CheckFailed, InputError
from kanedge.runtime import backends, engine_order
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.bundle import Bundle, open_bundle


@dataclass(frozen=True)
class Engine:
    model: str
    backend: str
    error: str | None
    median_ms: float | None
    """Of the network, with its copies to and from the GPU."""
    used: bool
    """Whether a load that names no engine takes this one."""


def start_each(
    bundle: Bundle, names: Iterable[str], threads: int = 1, fresh: bool = False
) -> tuple[dict[str, Backend], dict[str, str]]:
    """The back ends that pass the self-check, and the fault of each that does not."""
    running, faults = {}, {}
    for name in names:
        try:
            running[name] = bundle.start(name, threads, fresh)
        except CheckFailed as failure:
            faults[name] = str(failure)
    return running, faults


def _built(model: str, bundle: Bundle, fresh: bool) -> list[Engine]:
    running, faults = start_each(bundle, bundle.gpu_backends, fresh=fresh)
    medians = engine_order.time_engines(bundle, running)
    # Read back, since a cache that cannot be written leaves the order as it was.
    used = next((name for name in engine_order.fastest_first(bundle) if name in running), None)
    return [
        Engine(model, name, faults.get(name), medians.get(name), name == used)
        for name in bundle.gpu_backends
    ]


def build_engines(model: str, fresh: bool = False) -> Iterator[Engine]:
    """Every engine that running `model` may need. `fresh` builds again what is cached."""
    if not (path := shipped.locate(model)).is_dir():
        raise InputError(
            f"{path} is not a bundle. Export it first, with --target jetson-orin or rtx."
        )
    bundle = open_bundle(path)
    bundle.require_gpu_graph()
    backends.gpu_backend().require()
    yield from _built(model, bundle, fresh)
    if bundle.manifest.spec.needs_box:
        yield from build_engines(FINDER, fresh)
