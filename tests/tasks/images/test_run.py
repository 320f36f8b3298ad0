import csv
import io
import os
import socket
import threading
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from kanedge.data.synthetic.scans import draw_scan
from kanedge.io.prefetch import read_ahead, side_by_side
from kanedge.io.video import file_frames, live_frames
from kanedge.redact import redact
from tests.mjpeg import NetworkCamera
from tests.samples import leaf_photo, save, write_video

RGB = leaf_photo()[0]
ON_CPU = "--backend", "onnxruntime"


def severity(leaf, rgb):
    """What the library gives, so that these tests hold whatever the model's weights are."""
    return pytest.approx(leaf.predict(rgb).severity_pct, abs=0.05)


def test_a_line_has_the_librarys_numbers_and_its_mask(cli, leaf):
    outcome = cli("run", "leaf", save(Path("row3/12.png"), RGB), "--json", "--out", "out", *ON_CPU)
    (line,), result = outcome.lines, leaf.predict(RGB)
    assert outcome.status == 0 and line["severity_pct"] == severity(leaf, RGB)
    expected = {"source": "row3/12.png", "width": 384, "height": 320, "basis": "leaf"}
    assert line.items() >= (expected | {"grade": result.grade, "mask": "out/12.png"}).items()
    assert result.lesion_count == line["lesion_count"] >= line["leaves"][0]["lesion_count"] > 0
    assert np.mean(np.asarray(Image.open(line["mask"])) == result.mask) > 0.999
    assert Image.open(line["overlay"]).size == (384, 320)


def test_bad_files_are_named_clutter_is_passed_over_and_the_rest_go_on(cli):
    whole = save(Path("in/2.jpg"), RGB).read_bytes()
    save(Path("in/10.JPG"), RGB)
    bad = {"3.jpg": whole[: len(whole) // 2], "4.png": b"", "5.jpg": b"text", "6.heic": b"ftyp"}
    clutter = dict.fromkeys(["Thumbs.db", ".DS_Store", "._2.jpg"], b"x")
    for name, content in (bad | clutter).items():
        Path("in", name).write_bytes(content)
    save(Path("in/.ipynb_checkpoints/2.jpg"), RGB)
    outcome = cli("run", "leaf", "in", "gone.jpg", "--json")
    assert outcome.status == 1
    assert [(Path(line["source"]).name, "error" in line) for line in outcome.lines] == [
        ("2.jpg", False),
        *((name, True) for name in bad),
        ("10.JPG", False),
        ("gone.jpg", True),
    ]


def test_every_file_that_is_not_measured_is_counted_with_its_reason(cli):
    save(Path("in/1.jpg"), RGB)
    save(Path("in/no ending"), RGB, format="JPEG")
    for name in ("in/.2.jpg", "in/.old/3.jpg"):
        save(Path(name), RGB)
    for name in ("more.zip", "1.jpg.part", "scan.nii", "Thumbs.db", ".DS_Store", "._1.jpg"):
        Path("in", name).write_bytes(b"x")
    os.mkfifo("in/pipe.jpg")
    save(Path("in/lost+found/#12"), RGB, format="JPEG")
    command = "run", "leaf", "in", "--json", "--out", "in", *ON_CPU
    first, second = cli(*command), cli(*command)
    assert [line["source"] for line in second.lines] == ["in/1.jpg", "in/no ending"]
    assert first.err == (
        "Passed over 6 files: 2 hidden ('.2.jpg', '.old'); "
        "4 not of a kind that this model takes ('1.jpg.part', 'more.zip', 'pipe.jpg', ...)\n"
    )
    assert (
        second.status == 0 and "over 10 files" in second.err and "4 made by kanedge" in second.err
    )


def test_no_input_or_earlier_result_is_overwritten_or_measured(cli):
    for name in ("a/1.jpg", "b/1.jpg", "a/1.png"):
        save(Path(name), RGB)
    for _ in range(2):
        before = {path: path.read_bytes() for path in Path().rglob("*.*")}
        masks = {
            Path(line["mask"])
            for line in cli("run", "leaf", "a", "b", "--out", "a", "--json").lines
        }
        assert len(masks) == 3 and not masks & before.keys()
        assert all(path.read_bytes() == content for path, content in before.items())


def test_names_stay_text_in_csv_and_tables(cli, leaf):
    rgb = leaf_photo((640, 320), (0.0, 20.0))[0]
    name = save(Path('=cmd(),"[red]\x1b[2J.png'), rgb)
    rows = list(csv.DictReader(io.StringIO(cli("run", "leaf", name, "--csv", "--per-leaf").out)))
    expected = [(f"'{name}", found.grade) for found in leaf.predict(rgb).leaves]
    assert [(row["source"], row["grade"]) for row in rows] == expected and len(set(expected)) > 1
    assert "[red]\\x1b[2J.png" in cli("run", "leaf", name).out


def test_a_box_may_be_pasted_from_json_and_a_lesion_off_the_edge_is_marked(cli):
    rgb, mask = draw_scan((320, 240), np.random.default_rng(1))
    x, y, width, height = cv2.boundingRect(mask)
    save(Path("in/1.png"), rgb), save(Path("in/2.png"), rgb[:, : x + width * 2 // 3])
    box = str([x, y, x + width, y + height])
    lines = cli("run", "ultrasound", "in", "--box", box, "--json", *ON_CPU).lines
    assert ["cut off" in line["quality"] for line in lines] == [False, True]


def test_grade_limits_can_be_set(cli):
    outcome = cli(
        "run", "leaf", save(Path("a.png"), RGB), "--json", "--grade-limits", "0.1,0.2,0.3"
    )
    assert outcome.lines[0]["grade"] == "severe"


def test_video_gives_every_frame_in_order_and_names_a_cut(cli, leaf):
    frames = [leaf_photo(severities=(share,))[0] for share in (0.0, 25.0)] * 10
    path = write_video(Path("row.avi"), frames)
    lines = cli("run", "leaf", path, "--json", *ON_CPU).lines
    assert [(line["frame"], line["time_s"]) for line in lines] == [(i, i / 10) for i in range(20)]
    expected = [severity(leaf, frame.photo.rgb) for frame in file_frames(path)]
    assert [line["severity_pct"] for line in lines] == expected
    assert lines[0]["severity_pct"] < lines[1]["severity_pct"]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    outcome = cli("run", "leaf", path, "--json", *ON_CPU)
    assert outcome.status == 1 and "cut short" in outcome.lines[-1]["error"]


def test_a_video_whose_name_is_not_utf_8_is_read(cli):
    write_video(Path("a.avi"), [RGB]).rename(name := os.fsdecode(b"b\xe4r.AVI"))
    (line,) = cli("run", "leaf", name, "--json", "--out", "out", *ON_CPU).lines
    assert line["source"] == name and line["severity_pct"] > 0 and Path(line["mask"]).is_file()


def test_photos_done_side_by_side_keep_their_order_their_numbers_and_their_pictures(cli):
    severities = (25.0, 0.0, 10.0) * 3
    for index, share in enumerate(severities):
        size = ((2048, 1536), (1400, 900), (384, 320))[min(index, 2)]
        image = Image.fromarray(leaf_photo(severities=(share,))[0]).resize(size)
        save(Path(f"in/{index}/a.{'png' if index == 1 else 'jpg'}"), image, compress_level=0)
    command = "run", "leaf", "in", "--json", *ON_CPU
    plain, saved = cli(*command).lines, cli(*command, "--out", "o").lines
    found = np.reshape([line["severity_pct"] for line in saved], (3, 3))
    assert found.argsort().tolist() == [[1, 2, 0]] * 3
    assert [line["severity_pct"] for line in saved] == [line["severity_pct"] for line in plain]
    assert [line["mask"] for line in saved] == ["o/a.png"] + [f"o/a-{n}.png" for n in range(2, 10)]
    for line, size in zip(saved, ((1024, 768), (1280, 823), (384, 320)), strict=False):
        picture = Image.open(line["overlay"])
        whole = Image.open(line["source"]).resize(picture.size, Image.Resampling.BOX)
        assert picture.size == size
        assert np.median(np.abs(np.asarray(picture, int) - whole)) <= 2


def test_work_done_side_by_side_stays_a_few_items_ahead_and_passes_on_its_fault():
    asked = []
    done = side_by_side(lambda n: 1 / (n - 2), (asked.append(n) or n for n in range(1000)), 2)
    assert [next(done), next(done)] == [-0.5, -1]
    with pytest.raises(ZeroDivisionError):
        next(done)
    assert len(asked) < 10


@pytest.mark.parametrize(
    ("name", "cause"), [("case.NII.gz", "a NIfTI volume"), ("beats.csv", "a signal")]
)
def test_what_is_for_another_kind_of_model_is_called_that(cli, name, cause):
    Path("in").mkdir()
    Path("in", name).write_bytes(b"1,2,3")
    for outcome in (cli("run", "leaf", f"in/{name}"), cli("run", "leaf", "in")):
        assert outcome.status == 2 and cause in outcome.err and "takes images" in outcome.err


@pytest.mark.parametrize("options", [("--outbox-dir", "box"), ("--robot-id", "r"), ("--mqtt", "")])
def test_a_run_that_would_record_nothing_against_its_options_is_refused(cli, options):
    outcome = cli("run", "leaf", save(Path("a.png"), RGB), *options)
    assert (outcome.status, outcome.out) == (2, "") and "--mqtt" in outcome.err


def test_a_camera_is_known_by_its_udev_link_and_its_fault_reaches_the_log(cli):
    Path("front").symlink_to("/dev/video999")
    outcome = cli("run", "leaf", "front", *ON_CPU)
    assert outcome.status == 1 and "no such camera" in outcome.err


def test_a_network_camera_is_measured_and_its_password_stays_secret(cli, leaf):
    with NetworkCamera(RGB) as camera:
        place = camera.url.removeprefix("http://") + "live"
        url = f"HTTP://me:s3cret@{place}?token=s3cret"
        outcome = cli("run", "leaf", url, *ON_CPU, "--json", "--max-frames", 3, "--out", "out")
        with closing(live_frames(camera.url)) as frames:
            sent = next(frames).photo.rgb
    assert np.abs(sent.astype(int) - RGB).mean() < 4
    assert [(line["source"], line["severity_pct"]) for line in outcome.lines] == [
        (f"HTTP://{place}", severity(leaf, sent))
    ] * 3
    assert "s3cret" not in outcome.out + outcome.err


def test_a_password_stays_secret_in_errors(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"rtsp://me:s3cret@127.0.0.1:{closed.getsockname()[1]}/live"
        outcomes = [cli("run", "leaf", url, "--json"), cli("run", url, save(Path("a.png"), RGB))]
        outcomes += [cli("run", "leaf", url.replace("rtsp", "rstp")), cli("eval", "leaf", url)]
        outcomes += [cli("export", "leaf", url), cli("run", "leaf", url.replace("://", "//"))]
    assert [outcome.status for outcome in outcomes] == [1, 2, 2, 2, 2, 2]
    assert not any("s3cret" in outcome.out + outcome.err for outcome in outcomes)


@pytest.mark.parametrize(
    "url", ["rtsp://u:se@c/r#e t@cam/1", "rtsp://cam/1?pwd=se", "rtsp://cam/1/user=u&password=se&x"]
)
def test_passwords_are_redacted_wherever_cameras_want_them(url):
    assert redact(url).startswith("rtsp://cam/1") and "=se" not in redact(url)


def test_a_slow_reader_of_a_live_source_gets_the_newest_frame():
    taken, finished = threading.Event(), threading.Event()

    def camera():
        yield 0
        taken.wait()
        yield from range(1, 100)
        finished.set()

    frames = read_ahead(camera(), depth=1, newest_only=True)
    assert next(frames) == 0
    taken.set()
    finished.wait()
    assert list(frames) == [99]
