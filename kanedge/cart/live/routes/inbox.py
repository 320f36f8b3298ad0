"""The tab of received images, and the cart's health."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kanedge.cart.inbox import Inbox
from kanedge.cart.live.routes.exchange import Command, found, marks, number
from kanedge.cart.received import ReceivedImage
from kanedge.cart.service import Cart
from kanedge.errors import InputError
from kanedge.io.dicom import tags
from kanedge.io.dicom.redaction import redacting_phi
from kanedge.io.frames import fitted
from kanedge.io.queue import DISK_FAULTS
from kanedge.io.resize import squash
from kanedge.web.prompts import Edit, PromptHistory
from kanedge.web.server import packet, route
from kanedge.web.studio.pictures import jpeg

_MOST_LISTED = 200
_THUMBNAIL = 160


class _Listing:
    """What tells one image from another. Each header is read once, and kept while it is listed."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._details: dict[str, dict[str, Any]] = {}

    def _read(self, id: str) -> dict[str, Any]:
        with suppress(InputError), redacting_phi("its tags cannot be read"):
            header = (scan := self._inbox.scan(id)).header
            return {
                "birth_date": str(header.get("PatientBirthDate") or ""),
                "accession": str(header.get("AccessionNumber") or ""),
                "description": ", ".join(dict.fromkeys(tags.descriptions(header))),
                "side": tags.laterality(header),
                "anatomy": scan.anatomy,
            }
        return {}

    def of(self, images: Iterable[ReceivedImage]) -> list[dict[str, Any]]:
        known, listed = self._details, list(images)
        self._details = details = {it.id: known.get(it.id) or self._read(it.id) for it in listed}
        return [
            {
                "id": image.id,
                "patient": {"name": image.patient_name, "id": image.patient_id} | details[image.id],
                "received": image.received,
                "frames": image.frames,
                "revision": image.revision,
                "lesions": image.lesions,
                "error": image.error,
                "resent": image.resent,
                "held_s": self._inbox.seconds_held(image),
            }
            for image in listed
        ]


def inbox_routes(cart: Cart, has_source: bool) -> list[Route]:
    inbox, listing = cart.inbox, _Listing(cart.inbox)

    def overview(*_: object) -> dict[str, Any]:
        images = []
        with suppress(*DISK_FAULTS):  # Health names the fault.
            images = inbox.images(_MOST_LISTED)
        return {
            "health": cart.health(),
            "has_source": has_source,
            "has_worklist": cart.has_worklist,
            "breast_only": cart.settings.breast_only,
            "inbox": listing.of(images),
        }

    def thumbnail(request: Request, _: bytes) -> Response:
        scan = inbox.scan(request.path_params["id"])
        size = scan.size[0], max(1, round(scan.size[1] * tags.pixel_aspect(scan.header)))
        small = squash(scan.picture(scan.frames // 2), fitted(size, _THUMBNAIL))
        return Response(jpeg(small), media_type="image/jpeg")

    def picture(request: Request, _: bytes) -> Response:
        """One frame with its own outline, and the figures of all that Accept would file."""
        review, scan = inbox.review(id := request.path_params["id"]), inbox.scan(id)
        rgb = scan.picture(frame := number(request, "frame", review.image.frame))
        work = review.frames.get(frame)
        facts = {
            "frame": frame,
            "revision": review.image.revision,
            "size": scan.size,
            "aspect": tags.pixel_aspect(scan.header),
            "note": review.image.error,
            "found": found(work.examination if work else None),
            "outlined": [{"frame": n, "found": found(one)} for n, one in review.outlined.items()],
            **marks(work.history if work else PromptHistory(), scan.size),
        }
        return Response(packet(facts, jpeg(rgb, 95)))

    def edit(request: Request, body: bytes) -> None:
        change = Edit.checked("the request", body)
        inbox.edit(request.path_params["id"], Command.of(body).frame, change)

    def accept(request: Request, body: bytes) -> None:
        command = Command.of(body)
        inbox.accept(request.path_params["id"], command.revision, command.operator, command.side)

    return [
        route("GET /api/cart", overview),
        route("GET /api/inbox/{id}", picture),
        route("GET /api/inbox/{id}/thumbnail", thumbnail),
        route("POST /api/inbox/{id}/edit", edit),
        route("POST /api/inbox/{id}/accept", accept),
        route(
            "POST /api/inbox/{id}/reject", lambda request, _: inbox.reject(**request.path_params)
        ),
    ]
