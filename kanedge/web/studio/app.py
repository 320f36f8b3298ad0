"""`kanedge studio`: the routes behind its page."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import unquote

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from kanedge.errors import InputError
from kanedge.files import CLUTTER
from kanedge.io.stills import STILL_SUFFIXES
from kanedge.tasks.images.overlay import legend
from kanedge.tasks.images.predictor import ImagePredictor
from kanedge.web.guard import too_large
from kanedge.web.prompts import Edit, Prompt
from kanedge.web.server import PAGES, packet, route, serving
from kanedge.web.studio.camera import Camera
from kanedge.web.studio.labelme import has_own_splits, write_archive
from kanedge.web.studio.store import MAX_PHOTO_BYTES, PhotoStore
from kanedge.web.studio.table import csv_text


def _name(request: Request) -> str:
    """It comes in a header, since a file's name may be a patient's and URLs are remembered."""
    return unquote(request.headers.get("x-name", ""))


def _prompt(request: Request) -> Prompt:
    return Prompt.checked("the prompt", request.headers.get("x-prompt", "{}"))


def _download(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _labels(store: PhotoStore) -> Response:
    if not (names := [entry.name for entry in store.entries() if entry.is_measured]):
        raise InputError("no photo has been measured, so there are no labels")
    classes, splits = store.model.classes, has_own_splits(names)
    with ExitStack() as stack:
        file = stack.enter_context(TemporaryFile())
        write_archive(file, store.labelled(), classes, splits, store.bit_depth)
        headers = _download("kanedge-labels.zip") | {"Content-Length": str(file.tell())}
        file.seek(0)
        chunks, done = iter(partial(file.read, 2**20), b""), stack.pop_all().close
    return StreamingResponse(chunks, 200, headers, "application/zip", BackgroundTask(done))


def _routes(store: PhotoStore, camera: Camera | None) -> list[Route]:
    model = store.model

    def overview(*_: object) -> dict[str, Any]:
        return {
            "model": model.label,
            "backend": model.backend.name,
            "prompted": model.spec.needs_box,
            "grade_limits": model.spec.grade_limits,
            "legend": legend(model.spec),
            "camera": camera is not None,
            "max_bytes": MAX_PHOTO_BYTES,
            "suffixes": sorted(STILL_SUFFIXES),
            "clutter": CLUTTER.pattern,
            "photos": [entry.facts() for entry in store.entries()],
        }

    def add(request: Request, body: bytes) -> dict[str, Any] | None:
        entry = store.add(_name(request), body, _prompt(request))
        return entry.facts() if entry else None

    def oversized(request: Request, _: bytes) -> dict[str, Any]:
        """The page does not send such a file, and the CSV must still name it."""
        return store.add_failure(_name(request), too_large(MAX_PHOTO_BYTES)).facts()

    def edit(request: Request, body: bytes) -> dict[str, Any]:
        return store.edit(request.path_params["id"], Edit.checked("the edit", body)).facts()

    def thumbnail(request: Request, _: bytes) -> Response:
        return Response(store.entry(request.path_params["id"]).thumbnail, media_type="image/jpeg")

    def picture(request: Request, _: bytes) -> Response:
        entry, jpeg = store.picture(**request.path_params)
        return Response(packet(entry.facts(), jpeg))

    def glance(request: Request, body: bytes) -> Response:
        outcome, jpeg = store.glance(body, _prompt(request), request.path_params["layer"])
        return Response(packet(outcome.facts(), jpeg))

    def newest(*_: object) -> Response:
        if camera is None:
            raise InputError("the studio was started without --camera")
        return Response(camera.newest(), media_type="image/jpeg")

    def table(*_: object) -> Response:
        # Without the mark, Excel takes UTF-8 for the local code page.
        text = csv_text(store.entries(), model.spec).encode("utf-8-sig")
        return Response(text, headers=_download("kanedge-results.csv"), media_type="text/csv")

    return [
        route("GET /api/studio", overview),
        route("POST /api/photos", add, upload=True),
        route("POST /api/oversized", oversized),
        route("DELETE /api/photos", lambda *_: store.clear()),
        route("DELETE /api/photos/{id}", lambda request, _: store.remove(**request.path_params)),
        route("POST /api/photos/{id}/edit", edit),
        route("GET /api/photos/{id}/thumbnail", thumbnail),
        route("GET /api/photos/{id}/{layer}", picture),
        route("POST /api/glance/{layer}", glance, upload=True),
        route("GET /api/camera", newest),
        route("GET /api/results.csv", table),
        route("GET /api/labels.zip", lambda *_: _labels(store)),
    ]


@contextmanager
def studio(
    model: ImagePredictor,
    host: str = "127.0.0.1",
    port: int | None = None,
    camera: str | None = None,
    bit_depth: int | None = None,
    tls: tuple[Path, Path] | None = None,
) -> Iterator[str]:
    """Serve the studio, and yield its URL."""
    with ExitStack() as stack:
        watched = stack.enter_context(closing(Camera(camera))) if camera else None
        routes = _routes(stack.enter_context(closing(PhotoStore(model, bit_depth))), watched)
        with serving(PAGES / "studio.html", routes, host, port, MAX_PHOTO_BYTES, tls) as url:
            yield url
