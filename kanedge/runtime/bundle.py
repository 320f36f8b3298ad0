"""A bundle: a folder with a manifest, plain ONNX, the gate's report, and a probe to check by."""

import hashlib
import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from kanedge.arrays import Array, Mask, Rgb
from kanedge.errors import CheckFailed, InputError, KanedgeError
from kanedge.files import whole_folder
from kanedge.runtime import backends
from kanedge.runtime.backends.base import Backend
from kanedge.runtime.masks import class_mask, resize_logits
from kanedge.runtime.spec import Record
from kanedge.tasks import StoredSpec

FORMAT = 4
"""Format 3 has no learned score or grey input, 2 only images, and 1 no prompts, tiles or GPUs."""
MANIFEST, GRAPH, PROBE, REPORT = "manifest.json", "model.onnx", "probe.npz", "report.json"
_MASK_STRAY = 2e-4  # of the pixels. Only near ties may fall the other way.
_DESKTOP_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


class Manifest(Record):
    kanedge_bundle: int = FORMAT
    """The format's version."""
    precision: str
    target: str
    spec: StoredSpec
    graphs: dict[str, str]
    """Back ends that have a lowering of their own, and its file. Others run model.onnx."""
    tolerance: float
    """How far the probe's logits may stray, as a root mean square."""
    sha256: dict[str, str] = Field(default_factory=dict)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _seal(manifest: dict[str, object]) -> str:
    return _digest(json.dumps(manifest, sort_keys=True).encode())


def logit_gap(a: Array, b: Array) -> float:
    """Root mean square difference, leaving out what all classes share, which changes no mask."""
    if np.ndim(b) and b.shape != a.shape:  # The compiler leaves a last upsampling to the runtime.
        b = resize_logits(b, (a.shape[2], a.shape[1]))
    gap = a.astype(np.float64) - b
    return float(np.sqrt(np.mean((gap - gap.mean(0)) ** 2)))


@dataclass(frozen=True)
class Expected:
    logits: Array
    """What the probe gave when the gate passed."""
    tolerance: float


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    def read(self, name: str) -> bytes:
        try:
            content = (self.folder / name).read_bytes()
        except OSError as error:
            raise InputError(f"{self.folder} is damaged: {name}: {error.strerror}") from None
        if _digest(content) != self.manifest.sha256.get(name):
            raise InputError(
                f"{self.folder} is damaged: {name} has changed. Copy or export it again."
            )
        return content

    def probe(self, backend: str = "") -> tuple[Rgb, Expected]:
        """A synthetic image, and what it must give. Each GPU graph has an answer of its own."""
        with np.load(io.BytesIO(self.read(PROBE))) as arrays:
            expected = Expected(arrays["logits"], self.manifest.tolerance)
            if backend in arrays:
                expected = Expected(arrays[backend], float(arrays[f"{backend}-tolerance"]))
            return arrays["pixels"], expected

    @property
    def gpu_backends(self) -> list[str]:
        """Those that it has a graph for, the first choice first."""
        return [name for name in backends.GPU_NAMES if name in self.manifest.graphs]

    def require_gpu_graph(self, backend: str | None = None) -> None:
        if not self.gpu_backends or backend not in (None, *self.gpu_backends):
            raise InputError(
                f"{self.folder} has no graph for {backend or 'a GPU'}. "
                "Export its checkpoint with: kanedge export --int8 --target jetson-orin (or rtx)"
            )

    def start(self, backend: str, threads: int, fresh: bool = False) -> Backend:
        """A running back end that has passed the self-check on this machine."""
        if backend in backends.GPU_NAMES:
            self.require_gpu_graph(backend)
        graph = self.read(self.manifest.graphs.get(backend, GRAPH))
        pixels, expected = self.probe(backend)
        try:
            engine = backends.start(backend, graph, threads, fresh)
            logits, mask = engine.segment(pixels)
        except KanedgeError:
            raise
        except Exception as error:  # The engines' own errors share no narrower base.
            raise CheckFailed(f"{self.folder}: {backend} cannot run it: {error}") from error
        if fault := self._fault(logits, mask, expected):
            raise CheckFailed(f"{self.folder} fails its self-check on {backend}: {fault}")
        return engine

    def _fault(self, logits: Array, mask: Mask | None, expected: Expected) -> str | None:
        spec = self.manifest.spec
        if logits.shape != expected.logits.shape or not np.isfinite(logits).all():
            return "the probe's logits are not finite, or have another shape"
        if (gap := logit_gap(logits, expected.logits)) > expected.tolerance:
            return (
                f"the probe's logits are off by {gap:.3g}, and {expected.tolerance:.3g} is allowed"
            )
        if mask is not None:
            own = class_mask(logits[: len(spec.classes)], (spec.size[0], spec.size[1]))
            if np.mean(mask != own) > _MASK_STRAY:
                return "the probe's mask does not follow its logits"
        return None


def open_bundle(folder: Path, checked: bool = True) -> Bundle:
    """`checked` first sees that every file is as it was written. Reading one always does."""
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a bundle: it has no {MANIFEST}")
    try:
        values = json.loads(path.read_bytes())
        version, seal = values["kanedge_bundle"], values.pop("seal", None)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{folder} is damaged: {MANIFEST} cannot be read") from None
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{folder}: bundle format {version} needs a newer kanedge")
    if seal != _seal(values):
        raise InputError(f"{folder} is damaged: {MANIFEST} has changed. Copy or export it again.")
    bundle = Bundle(folder, Manifest.checked(str(path), values))
    for name in bundle.manifest.sha256 if checked else ():
        bundle.read(name)
    return bundle


def check_destination(folder: Path) -> None:
    """A bundle may replace an earlier bundle, and nothing else."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise InputError(f"{folder} is a file. Choose another --out.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is the working folder. Give --out a folder of its own.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        own = {MANIFEST, *manifest["sha256"]} if "kanedge_bundle" in manifest else set()
    except (OSError, ValueError, KeyError, TypeError):
        own = set()
    if others := sorted({path.name for path in folder.iterdir()} - own - _DESKTOP_FILES):
        raise InputError(
            f"{folder} holds {others[0]}, which is not part of a bundle. Choose another --out."
        )


def pack_probe(pixels: Rgb, logits: Array, on_gpu: dict[str, Expected]) -> bytes:
    file = io.BytesIO()
    arrays: dict[str, Any] = {name: expected.logits for name, expected in on_gpu.items()}
    arrays |= {f"{name}-tolerance": expected.tolerance for name, expected in on_gpu.items()}
    np.savez_compressed(file, pixels=pixels, logits=logits, **arrays)
    return file.getvalue()


def write_bundle(
    folder: Path, manifest: Manifest, files: dict[str, bytes], check: Callable[[Bundle], object]
) -> None:
    """Write it whole or not at all. `check` sees the files before they take their place."""
    check_destination(folder)
    digests = {name: _digest(content) for name, content in files.items()}
    values = manifest.model_dump(mode="json") | {"sha256": digests}
    text = json.dumps(values | {"seal": _seal(values)}, indent=2) + "\n"
    with whole_folder(folder.resolve(), files | {MANIFEST: text.encode()}) as scratch:
        check(open_bundle(scratch))
