import json
import socket
import struct
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from pyigtl import ImageMessage, MessageBase, OpenIGTLinkClient, PointMessage, StringMessage

from kanedge.cart.live.frames import RawFrame
from kanedge.cart.live.igtl_connection import IgtlConnection
from kanedge.cart.live.serving import LiveSettings, live_half
from kanedge.errors import InputError
from kanedge.metrics.lengths import measure
from kanedge.metrics.scale import Scale
from tests.waiting import until

TILTED = np.array([[0, 0, 1, 5], [0.06, 0, 0, -20], [0, -0.08, 0, 33], [0, 0, 0, 1]])


class Peer:
    """Unlike pyigtl's own client, it keeps every message, in order."""

    def __init__(self, link):
        link.settimeout(60)
        self.link, self._file = link, link.makefile("rb")

    def send(self, *messages):
        self.link.sendall(b"".join(message.pack() for message in messages))

    def next(self, name, wanted=lambda _: True):
        while start := self._file.read(58):
            header = MessageBase.parse_header(start)
            message = MessageBase.create_message(header["message_type"])
            message.unpack(header, self._file.read(header["body_size"]))
            if message.device_name == name and wanted(message):
                return message
        return None

    def outline(self):
        mask = self.next("kanedge_mask", lambda message: message.image.any())
        return mask, json.loads(self.next("kanedge_result").string)

    def close(self):
        self._file.close()
        self.link.close()


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cart, stack):
    return lambda **given: stack.enter_context(live_half(cart, LiveSettings(page=False, **given)))


@pytest.fixture
def call(stack):
    def called(live):
        stack.callback(
            (peer := Peer(socket.create_connection(("127.0.0.1", live.igtl_port)))).close
        )
        return peer

    return called


def picture(scanner, index=0, matrix=None, name="Image"):
    return ImageMessage(scanner.scan(index)[None, ..., 0], matrix, "ras", 1000 + index, name)


def box(corners):
    return StringMessage(",".join(map(str, corners)), device_name="Box")


def test_pyigtls_client_gets_the_models_mask_on_its_own_grid(start, scanner, model):
    client = OpenIGTLinkClient("127.0.0.1", start(igtl_port=0).igtl_port)
    try:
        client.send_message(picture(scanner, matrix=TILTED))
        client.send_message(box(scanner.box(0)))
        mask = until(
            lambda: (m := client.wait_for_message("kanedge_mask", 1)) and m.image.any() and m
        )
    finally:
        client.stop()
    assert np.array_equal(mask.image[0], model.predict(scanner.scan(0), scanner.box(0)).mask)
    assert np.allclose(mask.ijk_to_world_matrix, TILTED, atol=1e-4)
    assert (mask.timestamp, mask.world_coordinate_system) == (1000, "ras")


def test_points_in_the_world_are_a_box_and_spacing_gives_millimetres(start, call, scanner):
    peer, (x0, y0, x1, y1) = call(start(igtl_port=0)), scanner.box(0)
    corners = [(TILTED @ (x - 0.5, y - 0.5, 0, 1))[:3] for x, y in ((x1, y0), (x0, y1))]
    peer.send(picture(scanner, matrix=TILTED), PointMessage(corners, device_name="box"))
    mask, result = peer.outline()
    (lesion,), true = result["lesions"], measure(scanner.lesion(0), Scale((0.06, 0.08)))
    assert (result["origin"], lesion["box"]) == ("openigtlink", [x0, y0, x1, y1])
    assert lesion["measures"]["area"] == pytest.approx(mask.image.sum() * 0.06 * 0.08, rel=1e-4)
    assert lesion["measures"]["longest"] == pytest.approx(true.longest, rel=0.1)
    peer.send(box(()))
    assert not peer.next("kanedge_mask").image.any()


@pytest.mark.parametrize(
    "form",
    [lambda rgb: rgb[..., 0], lambda rgb: rgb[None], lambda rgb: rgb[None, ..., 0].astype("i2")],
    ids=["flat", "colour", "16 bits"],
)
def test_each_form_of_image_gives_the_same_mask_and_unit_spacing_is_pixels(
    start, call, scanner, model, form
):
    peer = call(start(igtl_port=0))
    peer.send(ImageMessage(form(scanner.scan(0)), device_name="Image"), box(scanner.box(0)))
    mask, result = peer.outline()
    assert np.array_equal(mask.image.squeeze(), model.predict(scanner.scan(0), scanner.box(0)).mask)
    assert result["lesions"][0]["measures"]["unit"] == "px"


def test_a_server_is_called_again_and_its_next_stream_inherits_no_box(start, scanner):
    with socket.create_server(("127.0.0.1", 0)) as server:
        live = start(igtl_source=f"127.0.0.1:{server.getsockname()[1]}")
        peer = Peer(server.accept()[0])
        peer.send(picture(scanner), box(scanner.box(0)), picture(scanner, 5))
        mask = peer.next("kanedge_mask", lambda message: message.timestamp == 1005)
        assert np.sum(mask.image[0] != scanner.lesion(5)) < 0.2 * scanner.lesion(5).sum()
        peer.close()
        until(lambda: live.session.watch(-1, 0).view is None)
        peer = Peer(server.accept()[0])
        peer.send(picture(scanner, 6))
        assert not peer.next("kanedge_mask").image.any()
        peer.close()


def test_a_grabbers_scan_goes_out_cropped_and_is_blanked_when_it_stops(start, call, scanner):
    live = start(igtl_port=0)
    peer = call(live)
    peer.send(box(scanner.box(0)))
    assert "Send the image first" in peer.next("kanedge_error").string
    live.session.offer(RawFrame(scanner.screen(0), still=True))
    assert np.array_equal(peer.next("kanedge_scan").image[0], scanner.scan(0)[..., 0])
    peer.send(box(scanner.box(0)))
    peer.outline()
    live.session.lose("unplugged")
    assert not peer.next("kanedge_scan").image.any() and not peer.next("kanedge_mask").image.any()


def test_a_bad_message_is_answered_and_the_connection_goes_on(start, call, scanner):
    peer, cut = call(start(igtl_port=0)), picture(scanner)
    whole = cut.pack()
    cut.pack = lambda: whole[:42] + struct.pack(">Q", 100) + whole[50:158]
    faults = {
        "four numbers": box(["left"]),
        "outside": box((900, 900, 950, 950)),
        "do not lie": PointMessage([(0, 0, 50), (9, 9, 50)], device_name="box"),
        "volume": ImageMessage(np.zeros((20, 20, 20), np.uint8)),
        "0 to 255": ImageMessage(np.full((1, 20, 20), 4000, np.uint16)),
        "damaged": cut,
    }
    for cause, message in faults.items():
        peer.send(picture(scanner), message)
        assert cause in peer.next("kanedge_error").string
    peer.send(StringMessage("ready", device_name="Status"), picture(scanner), box(scanner.box(0)))
    assert peer.outline()


def is_closed(peer):
    with suppress(ConnectionResetError):
        return peer.next("kanedge_mask") is None
    return True


def test_what_is_too_large_or_not_openigtlink_is_cut_off_at_its_header(start, call, scanner):
    live, whole = start(igtl_port=0), picture(scanner).pack()
    for header in (whole[:42] + struct.pack(">QQ", 64_000_001, 0), b"GET / HTTP/1.1".ljust(58)):
        (peer := call(live)).link.sendall(header)
        assert is_closed(peer)


def test_only_listed_callers_are_served(start, call):
    with pytest.raises(InputError, match="--igtl-allow"):
        start(igtl_port=0, igtl_host="0.0.0.0")
    assert is_closed(call(start(igtl_port=0, igtl_allowed=("127.0.0.2",))))
    peer = call(start(igtl_port=0, igtl_allowed=("127.0.0.0/30",)))
    peer.send(box((1, 1, 9, 9)))
    assert peer.next("kanedge_error")


def test_a_peer_that_falls_silent_is_given_up_within_seconds(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = socket.create_connection(server.getsockname())
    with link:
        connection = IgtlConnection(link, start(igtl_port=0).session, None)
        options = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
        idle, interval, probes = (link.getsockopt(socket.IPPROTO_TCP, one) for one in options)
        probing = link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        connection.stop()
        connection.run()
    assert probing and idle + interval * probes < 15
