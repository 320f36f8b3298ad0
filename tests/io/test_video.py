from pathlib import Path

import av
import numpy as np
import pytest

from kanedge.io.frames import Frame, FrameOptions
from kanedge.io.sources import Sources
from tests import videos
from tests.samples import leaf_photo
from tests.videos import RATE, plainly, write

KINDS = [
    *(f"libx264.{end}" for end in ("mp4", "mkv", "avi", "ts")),
    *("libx265.mp4", "libx265.ts", "libvpx-vp9.webm", "mpeg4.avi", "mjpeg.avi", "mjpeg.mov"),
]


@pytest.fixture(scope="module", params=KINDS)
def sample(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / request.param
    index_first = {"movflags": "faststart"} if path.suffix in (".mp4", ".mov") else None
    return write(path, path.stem, muxer=index_first), plainly(path)


def read(path):
    return list(Sources([str(path)]).frames(FrameOptions()))


def measured(items, truth):
    """The numbers of the frames, each of which must be the sound file's frame of that number."""
    frames = [item for item in items if isinstance(item, Frame)]
    for frame in frames:
        assert np.array_equal(frame.photo.rgb, truth[frame.index]), frame.index
        assert frame.time_s == pytest.approx(frame.index / RATE, abs=0.002)
    return [frame.index for frame in frames]


def test_a_sound_video_gives_every_frame_and_no_error(sample):
    path, truth = sample
    assert measured(items := read(path), truth) == [*range(40)] and len(items) == 40


@pytest.mark.parametrize("cores", [1, 4])
def test_zeros_anywhere_fail_the_frames_they_reach_and_renumber_none(sample, cores, monkeypatch):
    monkeypatch.setattr("kanedge.io.ffmpeg.reader.cores", lambda: cores)
    (path, truth), spoilt = sample, Path(f"a{sample[0].suffix}")
    whole = path.read_bytes()
    for at in (np.random.default_rng(cores).uniform(0.15, 0.6, 3) * len(whole)).astype(int):
        spoilt.write_bytes(whole[:at] + bytes(4096) + whole[at + 4096 :])
        items = read(spoilt)
        assert 18 <= len(measured(items, truth)) < 40
        assert [i.index if isinstance(i, Frame) else i.frame for i in items] == [*range(40)]


def test_a_cut_anywhere_is_named_and_no_half_frame_is_measured(sample):
    (path, truth), cut = sample, Path(f"a{sample[0].suffix}")
    whole = path.read_bytes()
    for share in np.random.default_rng(0).uniform(0.4, 0.95, 3):
        cut.write_bytes(whole[: int(share * len(whole))])
        items = read(cut)
        assert len(measured(items, truth)) >= 40 * share - 10 and "cut short" in items[-1].error


@pytest.mark.parametrize("name", ["libx265.hevc", "libx265.ts", "libx264.h264", "libx264.ts"])
def test_a_half_frame_is_found_where_nothing_states_its_length(name):
    """A recorder writes whole transport packets of 188 bytes. Other kinds have 192 or 204."""
    truth = plainly(path := write(Path(name), name.split(".")[0]))
    assert measured(items := read(path), truth) == [*range(40)] and len(items) == 40
    with av.open(name) as file:
        middles = [packet.pos + packet.size // 2 for packet in file.demux() if packet.size]
    whole = path.read_bytes()
    for middle, unit in zip(middles[18:], (188, 188, 188, 188, 192, 204), strict=False):
        path.write_bytes(whole[: middle // unit * unit])
        items = read(path)
        assert len(measured(items, truth)) >= 8
        assert any(not isinstance(item, Frame) for item in items)


@pytest.mark.parametrize("way", ["cabac=0:slices=3", "interlaced=1", "open-gop=1:keyint=7:aud=1"])
def test_a_whole_last_frame_is_not_taken_for_half_of_one(way):
    for count in (8, 9):
        path = write(Path("a.ts"), frames=videos.moving(count), options={"x264-params": way})
        assert (
            measured(items := read(path), plainly(path)) == [*range(len(items))] == [*range(count)]
        )


def test_a_lossless_frame_that_ends_in_a_failed_copys_zeros_is_not_measured():
    truth = plainly(path := write(Path("a.avi"), "huffyuv", pix_fmt="yuv422p"))
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) * 41 // 80].ljust(len(whole), b"\0"))
    assert measured(items := read(path), truth) == [*range(20)] and "cut short" in items[-1].error


def test_one_changed_byte_is_caught_by_matroskas_checksum():
    truth = plainly(path := write(Path("a.mkv"), "libx265"))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)
    assert 18 <= len(measured(read(path), truth)) < 40


def remux(source, target, first=0, shift=0):
    """As cutting without re-encoding does."""
    with av.open(str(source)) as whole, av.open(str(target), "w") as part:
        stream = part.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux() if packet.size][first:]:
            ticks = int(shift / RATE / float(packet.time_base))
            packet.pts, packet.dts, packet.stream = packet.pts - ticks, packet.dts - ticks, stream
            part.mux(packet)
    return target


def test_a_trimmed_video_starts_where_it_was_trimmed():
    truth = plainly(whole := write(Path("a.mp4")))
    for part, start in ((remux(whole, "b.mp4", shift=14), 14), (remux(whole, "c.ts", first=4), 10)):
        items = read(part)
        assert measured(items, truth[start:]) == [*range(40 - start)] and len(items) == 40 - start


@pytest.mark.parametrize("end", ["mp4", "mkv", "avi", "ts"])
def test_longer_sound_and_an_uneven_rate_are_no_damage(end):
    ticks = [0, 1, 2, 3, 20, 21, 22, 50]
    path = write(Path(f"a.{end}"), "mpeg4", videos.moving(8), ticks, sound_s=5)
    found = [(frame.index, round(frame.time_s * RATE)) for frame in read(path)]
    assert found == list(enumerate(ticks))


def test_a_phones_video_is_turned_upright():
    rgb = leaf_photo()[0]
    path = write(Path("a.mp4"), frames=[np.rot90(rgb).copy()])
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    path.write_bytes(content)
    (frame,) = read(path)
    assert frame.photo.size == (384, 320) and np.abs(frame.photo.rgb - rgb.astype(int)).mean() < 5


def test_hd_colours_are_read_by_the_stated_matrix():
    green = np.full((64, 64, 3), (40, 180, 40), np.uint8)
    with av.open("a.mp4", "w") as file:
        stream = file.add_stream("libx264", width=64, height=64)
        stream.codec_context.colorspace = 1
        frame = av.VideoFrame.from_ndarray(green).reformat(
            format="yuv420p", dst_colorspace="ITU709", dst_color_range=1
        )
        file.mux([*stream.encode(frame), *stream.encode()])
    (frame,) = read("a.mp4")
    assert np.abs(frame.photo.rgb - green.astype(int)).max() <= 3 and not frame.photo.doubt


def test_a_title_in_another_encoding_is_no_obstacle():
    path = write(Path("a.avi"), "mjpeg", videos.moving(1))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"B\xe4ur"))
    assert read(path)[0].index == 0


def test_what_cannot_be_read_says_why():
    unfinished = write(Path("a.mp4"), frames=videos.moving(3)).read_bytes()
    Path("a.mp4").write_bytes(unfinished[: unfinished.index(b"moov") - 4])
    Path("b.mp4").touch()
    write(Path("other.ts"), frames=videos.moving(3))
    Path("c.mp4").write_text("ffconcat version 1.0\nfile other.ts\n")
    for name, cause in (("a", "index is missing"), ("b", "empty"), ("c", "not a readable video")):
        (failure,) = read(f"{name}.mp4")
        assert cause in failure.error


def test_run_gives_a_damaged_frame_its_number_and_no_severity(cli):
    content = bytearray((path := write(Path("a.mkv"))).read_bytes())
    content[100_000:104_096] = bytes(4096)
    path.write_bytes(content)
    outcome = cli("run", "leaf", path, "--json", "--backend", "onnxruntime")
    assert outcome.status == 1 and [line["frame"] for line in outcome.lines] == [*range(40)]
    assert {"error" in line for line in outcome.lines} == {False, True}
    assert all(("error" in line) != ("severity_pct" in line) for line in outcome.lines)
