import ssl
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import av
import numpy as np
import pytest

from kanedge.errors import InputError
from kanedge.io.video import live_frames
from tests import videos
from tests.mjpeg import NetworkCamera
from tests.rtsp import rtsp_camera
from tests.videos import plainly, write


@pytest.fixture(autouse=True)
def _alike_on_every_machine(monkeypatch):
    """A decoder's threads decide how many frames one fault costs."""
    monkeypatch.setattr("kanedge.io.ffmpeg.reader.cores", lambda: 2)
    monkeypatch.setattr("kanedge.io.ffmpeg.reader._TIMEOUT_S", 60)


def streamed(count, key_every):
    """A camera's packets, and its frames."""
    options = {"x264-params": f"keyint={key_every}:scenecut=0:bframes=0", "preset": "ultrafast"}
    path = write(Path("a.h264"), frames=videos.moving(count), options=options)
    with av.open(str(path)) as file:
        return [bytes(packet) for packet in file.demux() if packet.size], plainly(path)


def test_a_stream_joined_late_drops_its_damaged_frames_and_says_so(caplog):
    packets, truth = streamed(50, 10)
    packets[25] = packets[25][: len(packets[25]) // 2]
    seen = []
    with rtsp_camera(packets[4:]) as url, pytest.raises(InputError, match="stopped sending"):
        seen.extend(frame.photo.rgb for frame in live_frames(url))
    numbers = [[np.array_equal(rgb, true) for true in truth].index(True) for rgb in seen]
    assert numbers[:10] == [*range(10, 20)] and {*range(30, 49)} <= {*numbers}
    assert not {*range(25, 30)} & {*numbers} and "damaged frames" in caplog.text


def test_a_stream_that_never_recovers_or_never_starts_ends(monkeypatch):
    monkeypatch.setattr("kanedge.io.video._MOST_DAMAGED", 10)
    monkeypatch.setattr("kanedge.io.ffmpeg.pictures._LONGEST_WAIT", 100)
    packets, _ = streamed(170, 1000)
    damaged = [*packets[:5], packets[5][: len(packets[5]) // 2], *packets[6:]]
    for sent, cause in ((damaged, "to recover from"), (packets[1:], "to start from")):
        with rtsp_camera(sent) as url, pytest.raises(InputError, match=f"no key frame {cause}"):
            list(live_frames(url))


def test_sound_does_not_keep_a_stream_alive_once_its_video_has_stopped(monkeypatch):
    content = write(Path("a.ts"), frames=videos.moving(10), sound_s=5).read_bytes()
    sound, stop = content[-188 * 10 :], threading.Event()

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + content)
                for _ in range(3000):
                    self.wfile.write(sound)
                    if stop.wait(0.02):
                        return
                stop.set()

    def opened(*given, timeout, real=av.open, **options):
        return real(*given, timeout=(timeout, 0.3), **options)  # Only reading is hurried.

    monkeypatch.setattr(av, "open", opened)
    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with pytest.raises(InputError, match="stopped sending"):
            list(live_frames(f"http://127.0.0.1:{server.server_port}/"))
        assert not stop.is_set()
        stop.set()


def self_signed(name):
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=camera"
    )
    files = "-keyout", "key.pem", "-out", "camera.pem", "-addext", f"subjectAltName={name}"
    subprocess.run([*request.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("camera.pem", "key.pem")
    return context


@contextmanager
def https_camera(_, tls):
    with NetworkCamera(next(videos.moving(1)), tls=tls) as camera:
        yield camera.url


@pytest.mark.parametrize("camera", [rtsp_camera, https_camera])
def test_a_certificate_must_be_trusted_and_name_the_camera(camera, monkeypatch):
    packets = streamed(20, 10)[0]

    def first_frame(tls, **environment):
        with monkeypatch.context() as patch, camera(packets, tls) as url:
            for name, value in environment.items():
                patch.setenv(name, value)
            with closing(live_frames(url)) as frames:
                return next(frames)

    own = self_signed("IP:127.0.0.1")
    with pytest.raises(InputError, match="certificate"):
        first_frame(own)
    with pytest.raises(InputError, match="no such file"):
        first_frame(own, KANEDGE_STREAM_CA_FILE="absent.pem")
    for name in ("KANEDGE_STREAM_CA_FILE", "SSL_CERT_FILE"):
        assert first_frame(own, **{name: "camera.pem"}).photo.size == (160, 128)
    another = self_signed("DNS:another.test")
    with pytest.raises(InputError, match="certificate"):
        first_frame(another, KANEDGE_STREAM_CA_FILE="camera.pem")
    assert first_frame(another, KANEDGE_STREAM_INSECURE="1").photo.size == (160, 128)
