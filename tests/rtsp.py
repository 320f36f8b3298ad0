"""An RTSP camera on loopback, which sends H.264 over TCP to one client."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, nullcontext, suppress
from functools import partial

_SDP = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:track\r\n"
_ANSWERS = {
    b"DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(_SDP)}\r\n\r\n{_SDP}",
    b"SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
}


def _serve(listener, frames, tls):
    secured = partial(tls.wrap_socket, server_side=True) if tls else nullcontext
    with suppress(OSError), listener.accept()[0] as plain, secured(plain) as link:
        method, sent = None, 0
        while method != b"PLAY" and (request := link.recv(4096)):
            method, number = request.split()[0], int(re.search(rb"CSeq: (\d+)", request)[1])
            rest = _ANSWERS.get(method, "\r\n")
            link.sendall(f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n{rest}".encode())
        for index, frame in enumerate(frames):
            for unit in re.split(b"\x00{2,3}\x01", frame)[1:]:
                head = struct.pack(">BBHII", 0x80, 96, sent := sent + 1, 3600 * index, 1)
                link.sendall(b"$\0" + struct.pack(">H", 12 + len(unit)) + head + unit)
        link.shutdown(socket.SHUT_WR)
        while link.recv(4096):  # To close first would reset the link, and lose what is unread.
            pass


@contextmanager
def rtsp_camera(frames, tls=None):
    """Its URL. Each of `frames` is a frame's bytes, with start codes. `tls` is an SSLContext."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=_serve, args=(listener, frames, tls), daemon=True).start()
        yield f"{'rtsps' if tls else 'rtsp'}://me:s3cret@127.0.0.1:{listener.getsockname()[1]}/live"
