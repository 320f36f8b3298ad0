"""Decoders of H.264 and HEVC read past the end of a half-written frame, and make up the rest."""

from contextlib import suppress

import av

from kanedge.io.photos import MAX_PIXELS

_NOISE = bytes(range(1, 256))
_AS_DECODED = {"flags2": "+showall", "flags": "+output_corrupt", "ec": "0"}


def _pixels(codec: str, packets: list[bytes]) -> list[bytes]:
    decoder, frames = av.CodecContext.create(codec, "r"), []
    decoder.options, decoder.thread_count = _AS_DECODED | {"max_pixels": str(MAX_PIXELS)}, 1
    for packet in (*map(av.Packet, packets), None):
        with suppress(av.FFmpegError):
            frames += decoder.decode(packet)
    return [frame.to_ndarray(format="gray").tobytes() for frame in frames]


def is_half_written(codec: str, packet: bytes, key: bytes) -> bool:
    """A whole frame is the same whatever follows it. `key` is the last key frame's packet.

    The frames between the two are not needed, since they do not affect where this one ends.
    """
    before, bare = [] if packet is key else [key], packet.rstrip(b"\0")
    return _pixels(codec, [*before, bare]) != _pixels(codec, [*before, bare + _NOISE])
