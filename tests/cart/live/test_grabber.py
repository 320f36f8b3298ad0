from itertools import chain, repeat
from unittest.mock import DEFAULT, Mock

from kanedge.cart.live.serving import LiveSettings, live_half
from kanedge.io import video
from tests.http_client import ask
from tests.mjpeg import NetworkCamera
from tests.waiting import until


def test_video_that_stops_is_reported_without_its_password_and_opened_again(cart, scanner):
    with NetworkCamera(scanner.screen(0), rate=10) as camera:
        settings = LiveSettings(video=camera.url.replace("//", "//user:secret@"), page_port=0)
        with live_half(cart, settings) as live:
            until(lambda: cart.health()["live_fps"])
            first, second = (ask(live.url, "POST /api/live/screen").packet[0] for _ in range(2))
            lines = {"lines": [{"ends": scanner.scale_line, "mm": 40}]}
            assert (
                b"another page" in ask(live.url, "POST /api/live/calibration", first | lines).body
            )
            assert ask(live.url, "POST /api/live/calibration", second | lines).status == 200
            assert cart.health()["live_calibrated"]

            camera.unplug()
            until(lambda: "no video" in ask(live.url, "GET /api/live").packet[0]["absence"])
            facts, picture = ask(live.url, "GET /api/live").packet
            assert not picture and "secret" not in str(facts)
            camera.plug_in()
            until(lambda: cart.health()["live_picture"])
            assert ask(live.url, "GET /api/live").packet[0]["scale"] == "lapsed"


def test_the_page_needs_its_token_on_loopback_and_keeps_it_over_a_restart(cart):
    tokens = []
    for _ in range(2):
        with live_half(cart, LiveSettings(page_port=0)) as live:
            url, token = live.url.split("?token=")
            assert ask(url, "GET /api/cart").status == ask(url, "GET /").status == 401
            assert ask(live.url, "GET /api/cart").json["inbox"] == []
            assert ask(live.url, "GET /", headers={"Host": "10.1.2.3"}).status == 403
            tokens.append(token)
    assert tokens[0] == tokens[1]
    assert (cart.settings.spool_folder / "page.token").stat().st_mode & 0o077 == 0


def test_a_drivers_unexpected_error_does_not_end_the_video(cart, scanner, monkeypatch, caplog):
    with NetworkCamera(scanner.screen(0), rate=10) as camera:
        opened = Mock(wraps=video.live_frames, side_effect=chain([OSError()], repeat(DEFAULT)))
        monkeypatch.setattr(video, "live_frames", opened)
        with live_half(cart, LiveSettings(video=camera.url, page=False)):
            until(lambda: cart.health()["live_picture"])
    assert "unexpected OSError" in caplog.text
