"""A bundle as one file, which reaches a robot in pieces."""

import hashlib
import io
import shutil
import zipfile
import zlib
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kanedge import shipped
from kanedge.errors import CheckFailed, InputError
from kanedge.files import whole_folder
from kanedge.fleet.messages import MAX_BUNDLE_BYTES
from kanedge.runtime.bundle import MANIFEST, open_bundle
from kanedge.runtime.spec import Spec
from kanedge.tasks.images.spec import ImageSpec

_TOO_LARGE = f"a bundle of over {MAX_BUNDLE_BYTES // 10**6} MB cannot be deployed"


def check_suits_a_robot(spec: Spec, name: str) -> None:
    if spec.as_kind(ImageSpec).needs_box:
        raise InputError(f"{name} needs a box on each frame, which a robot cannot give")


@dataclass(frozen=True)
class Archive:
    name: str
    content: bytes

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def pack(model: str) -> Archive:
    """The same bundle always gives the same bytes, so that an upload can be resumed."""
    if not (folder := shipped.locate(model)).is_dir():
        raise InputError(f"{folder} is not a bundle. Make one with `kanedge export --int8`.")
    bundle, file = open_bundle(folder), io.BytesIO()
    check_suits_a_robot(bundle.manifest.spec, model)
    names = sorted({MANIFEST, *bundle.manifest.sha256})
    if sum((folder / name).stat().st_size for name in names) > MAX_BUNDLE_BYTES:
        raise InputError(_TOO_LARGE)
    with zipfile.ZipFile(file, "w") as archive:
        for name in names:
            content = (folder / name).read_bytes()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    name = model if model in shipped.NAMES else folder.resolve().name
    return Archive(name.encode(errors="replace")[:100].decode(errors="ignore"), file.getvalue())


def _is_plain(name: str) -> bool:
    return name.isprintable() and name not in ("", ".", "..") and not set(name) & set("/\\")


def _files(content: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_BUNDLE_BYTES:
                raise InputError(_TOO_LARGE)
            if len(members) > 64 or not all(_is_plain(member.filename) for member in members):
                raise InputError("the upload is not a bundle, which is one folder of a few files")
            # With no size, a member that understates its own would be inflated whole.
            return {m.filename: archive.open(m).read(m.file_size) for m in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"the upload is not a readable ZIP file: {error}") from None


class Uploads:
    """A robot's folder of deployed bundles, and of the one upload that is under way."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, digest: str, name: str) -> Path:
        """Where a bundle goes. Its folder's name becomes the model's."""
        if not _is_plain(name):
            raise InputError(f"{name!r} cannot name a model")
        return self._folder / digest[:16] / name

    def add(self, digest: str, offset: int, piece: bytes) -> int:
        """Gives how many bytes there are now. A piece that is not the next is ignored."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        part = self._folder / f"{digest}.part"
        for other in set(self._folder.glob("*.part")) - {part}:
            other.unlink()
        try:
            with part.open("ab") as file:
                if file.tell() == offset:
                    file.write(piece)
                return file.tell()
        except OSError:
            part.unlink(missing_ok=True)  # It must not keep a full disk from the outbox.
            raise

    def unpack(self, digest: str, name: str) -> Path:
        """It uses up the upload, so that a model which kills the robot is not tried twice."""
        part, path = self._folder / f"{digest}.part", self.path(digest, name)
        if not part.exists():
            raise CheckFailed("the robot restarted while it tested the model. Deploy it again.")
        content = part.read_bytes()
        part.unlink()
        if hashlib.sha256(content).hexdigest() != digest:
            raise CheckFailed("the upload does not match its digest. Deploy it again.")
        with whole_folder(path, _files(content)):
            return path

    def keep_only(self, models: Collection[str]) -> None:
        for folder in filter(Path.is_dir, list(self._folder.glob("?" * 16))):
            for bundle in set(folder.iterdir()) - set(map(Path, models)):
                shutil.rmtree(bundle, ignore_errors=True)
            with suppress(OSError):
                folder.rmdir()
