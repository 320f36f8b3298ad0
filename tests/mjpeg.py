"""A network camera on loopback, for the tests and benchmarks."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import simplejpeg


class NetworkCamera:
    """It sends the picture last shown, or else whatever `frame` is overridden to give."""

    def __init__(self, rgb, rate=30, tls=None):
        self._stop, camera = threading.Event(), self
        self.show(rgb)

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self):
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=f")
                self.end_headers()
                start = time.monotonic()
                with suppress(OSError):
                    for index in count():
                        if camera._stop.wait(start + index / rate - time.monotonic()):
                            return
                        jpeg = camera.frame(index)
                        head = f"--f\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                        self.wfile.write(head.encode() + b"\r\n\r\n" + jpeg + b"\r\n")

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/"

    @staticmethod
    def encoded(rgb):
        return simplejpeg.encode_jpeg(rgb.copy(), 90, colorsubsampling="422")

    def show(self, rgb):
        self._jpeg = self.encoded(rgb)

    def frame(self, index):
        return self._jpeg

    def unplug(self):
        self._stop.set()

    def plug_in(self):
        self._stop.clear()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.unplug()
        self._server.shutdown()
        self._server.server_close()
