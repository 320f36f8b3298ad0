"""The tab of received images, and the cart's health."""

from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from kanedge.cart.live.routes.exchange import Order, found, number
from kanedge.cart.received import Received
from kanedge.cart.service import Cart
from kanedge.web.server import packet, route
from kanedge.web.studio.pictures import jpeg

_MOST_LISTED = 200


def _received(image: Received) -> dict[str, Any]:
    return {
        "id": image.id,
        "patient": {"name": image.patient_name, "id": image.patient_id},
        "received": image.received,
        "frames": image.frames,
        "revision": image.revision,
        "lesions": len(image.summary["lesions"]) if image.summary else None,
        "error": image.error,
    }


def inbox_routes(cart: Cart, has_source: bool) -> list[Route]:
    inbox = cart.inbox

    def overview(*_: object) -> dict[str, Any]:
        return {
            "health": cart.health(),
            "has_source": has_source,
            "has_worklist": cart.has_worklist,
            "inbox": [_received(image) for image in inbox.images(_MOST_LISTED)],
        }

    def picture(request: Request, _: bytes) -> Response:
        """A loop's other frames come without the outline, which belongs to one alone."""
        review = inbox.review(id := request.path_params["id"])
        rgb = inbox.picture(id, frame := number(request, "frame", review.frame))
        facts = {
            "frame": frame,
            "examined": review.frame,
            "revision": review.revision,
            "size": rgb.shape[1::-1],
            "found": found(review.examination) if frame == review.frame else None,
        }
        return Response(packet(facts, jpeg(rgb, 95)))

    def correct(request: Request, body: bytes) -> None:
        order = Order.of(body)
        inbox.correct(request.path_params["id"], order.frame, order.boxes, order.clicks)

    def accept(request: Request, body: bytes) -> None:
        order = Order.of(body)
        inbox.accept(request.path_params["id"], order.revision, order.operator)

    return [
        route("GET /api/cart", overview),
        route("GET /api/inbox/{id}", picture),
        route("POST /api/inbox/{id}/prompt", correct),
        route("POST /api/inbox/{id}/accept", accept),
        route(
            "POST /api/inbox/{id}/reject", lambda request, _: inbox.reject(**request.path_params)
        ),
    ]
