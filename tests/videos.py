"""Videos in many codecs and containers, and FFmpeg's own plain decoding as their oracle."""

from fractions import Fraction

import av
import numpy as np

from tests.samples import leaf_photo

RATE = 25
_OPTIONS = {
    "libx264": {"x264-params": "keyint=10:scenecut=0:bframes=2:b-adapt=0", "crf": "16"},
    "libx265": {
        "x265-params": "keyint=10:scenecut=0:bframes=2:log-level=none:pools=none",
        "preset": "ultrafast",
        "crf": "16",
    },
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


def moving(count, size=(160, 128)):
    """Each frame is unlike every other, and noisy enough to take a few kilobytes."""
    rgb, rng = leaf_photo(size)[0], np.random.default_rng(0)
    for index in range(count):
        yield (
            np.roll(rgb, 3 * index, 1) * 0.9 + rng.uniform(0, 25, rgb.shape[:2])[..., None]
        ).astype(np.uint8)


def write(
    path, codec="libx264", frames=None, ticks=None, sound_s=0, options=None, muxer=None, **settings
):
    """`ticks` are the frames' times, in steps of 1 / RATE. `settings` are the encoder's."""
    frames = list(moving(40) if frames is None else frames)
    with av.open(str(path), "w", options=muxer or {}) as file:
        stream = file.add_stream(codec, RATE, options or _OPTIONS.get(codec, {}))
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        usual = {"pix_fmt": "yuvj420p" if codec == "mjpeg" else "yuv420p", "gop_size": 10}
        usual |= {"thread_count": 1} | ({} if "x26" in codec else {"bit_rate": 600_000})
        for name, value in (usual | settings).items():
            setattr(stream.codec_context, name, value)
        if sound_s:
            sound = file.add_stream(
                "aac" if path.suffix != ".avi" else "pcm_s16le", 8000, layout="mono"
            )
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * sound_s), np.int16), layout="mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*sound.encode(silence), *sound.encode()])
        for tick, rgb in zip(ticks or range(len(frames)), frames, strict=True):
            frame = av.VideoFrame.from_ndarray(rgb)
            frame.pts, frame.time_base = tick, Fraction(1, RATE)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def plainly(path):
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
