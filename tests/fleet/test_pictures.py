"""The photos that go with results, and the doubtful frames that a robot keeps."""

import io
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from kanedge.fleet.doubt import doubt
from kanedge.fleet.hard_frames import HardFrames
from kanedge.fleet.messages import PictureMessage
from kanedge.fleet.outbox import Kind
from kanedge.fleet.pictures import PicturePicker
from kanedge.fleet.recorder import Recorder, RecorderSettings
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from tests.samples import leaf_photo
from tests.scanner import drawn_scan

RGB, TRUTH = leaf_photo((640, 360))


@pytest.fixture
def result(leaf):
    """Of a model that is right and sure, whatever the shipped one's weights."""
    pixels = leaf.predict(RGB).pixels
    truth = cv2.resize(TRUTH, pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    logits = 8 * np.float32([truth == index for index in range(len(leaf.spec.classes))])
    vars(found := leaf.interpret(pixels, logits, (640, 360)))["quality"] = ()
    return found


def frame_of(rgb, **more):
    return Frame("camera", "camera", Photo(rgb, rgb.shape[1::-1]), **more)


def shared(frame, result, **settings):
    """The pictures that go with a result, and the frames that are kept."""
    with closing(Recorder(RecorderSettings(**settings))) as recorder:
        items = recorder.items(frame, result, "m")
    pictures = [i.payload for i in items if i.kind is Kind.picture]
    return [PictureMessage.checked("", p) for p in pictures], recorder.hard_frames.names()


def unsure_of(result):
    vars(unsure := replace(result, logits=result.logits / 20))["quality"] = result.quality
    return unsure


def test_a_diseased_result_takes_a_small_photo_with_its_overlay(result):
    (picture,), _ = shared(frame_of(RGB), result)
    shown = np.asarray(Image.open(io.BytesIO(picture.jpeg))).astype(int)
    changed = abs(shown - cv2.resize(RGB, (320, 180), interpolation=cv2.INTER_AREA)).max(2) > 30
    assert picture.why == "worst" and len(picture.jpeg) < 20_000
    assert changed[result.mask_at((320, 180)) == 2].mean() > 0.5 and changed.mean() < 0.2
    assert shared(frame_of(RGB), result, pictures=False)[0] == []


def test_a_scan_sends_no_picture_and_is_not_kept_whatever_the_model(leaf, result):
    result, scan = unsure_of(result), drawn_scan(size=(320, 256))[0].copy()
    scan[90:170, 100:220] = RGB[140:220, 260:380]  # Colour, as Doppler has.
    mistaken = replace(unsure_of(leaf.predict(scan)), severity_pct=9.0, reason=None)
    vars(mistaken)["quality"] = ("unfamiliar",)
    for frame, found in (
        (frame_of(RGB, alias="dicom-1"), result),
        (
            frame_of(RGB),
            replace(result, spec=result.spec.model_copy(update={"needs_colour": False})),
        ),
        (frame_of(RGB), replace(result, spec=result.spec.model_copy(update={"host": ()}))),
        (frame_of(scan), mistaken),
    ):
        assert shared(frame, found) == ([], [])
    assert all(shared(frame_of(RGB), result))


def test_each_outbreaks_peak_gets_a_picture_and_a_steady_field_gets_few():
    def pictured(severities, doubts):
        picker = PicturePicker()
        results = (
            SimpleNamespace(severity_pct=s, grade="mild" if s else "healthy", quality=())
            for s in severities
        )
        return [picker.why(*pair) for pair in zip(results, doubts, strict=True)]

    drive = [0] * 30 + [9, 30, 60, 20] + [0] * 30 + [3, 7, 2] + [0] * 9 + [None]
    found = pictured(drive, [0.9 if index in (5, 76) else 0.01 for index in range(77)])
    assert [found[i] for i in (5, 32, 65, 76)] == ["doubtful", "worst", "worst", None]
    steady = pictured(np.random.default_rng(0).uniform(5, 15, 2000), np.zeros(2000))
    assert 50 < sum(map(bool, steady)) < 250


def test_doubt_grows_as_the_model_wavers_but_not_with_blur(result):
    assert 0 < doubt(result) < 0.1 < doubt(unsure_of(result)) <= 1
    vars(blurred := unsure_of(result))["quality"] = ("blurred",)
    assert doubt(blurred) == 0


def scene(seed):
    return cv2.resize(np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8), (96, 64))


def kept_after(offers, count=5, model="m"):
    """Offers are (scene, doubt). Gives the scenes that are kept."""
    with closing(HardFrames(Path("robot"), count)) as frames:
        for seed, unsure in offers:
            frames.offer(frame_of(scene(seed)), unsure, model, f"scene{seed}")
    return sorted(int(name.split("-")[0][5:]) for name in frames.names())


def test_the_kept_frames_are_few_doubtful_and_varied_and_make_way_for_a_new_models():
    parked = [(99, 0.8 + n / 1000) for n in range(9)]
    assert kept_after([*parked, *((n, 0.1 + n / 40) for n in range(12))]) == [8, 9, 10, 11, 99]
    assert kept_after([(n, 0.15) for n in range(20, 24)], model="new") == [20, 21, 22, 23, 99]


def test_fetch_writes_plain_photos_once(cli):
    kept_after([(1, 0.5), (2, 0.6)])
    said = [cli("fetch", "--outbox-dir", "robot", "--out", "hard").out for _ in range(2)]
    assert "2 new frames" in said[0] and "0 new frames" in said[1]
    first, _ = sorted(Path("hard").iterdir())
    assert abs(np.asarray(Image.open(first)).astype(int) - scene(1)).mean() < 4
    lines = cli("run", "leaf", "hard", "--json").out.splitlines()
    assert [json.loads(line)["width"] for line in lines] == [96, 96]


@pytest.mark.parametrize("options", [("--robot", "r"), ("--outbox-dir", "absent")])
def test_fetch_refuses_what_could_only_find_nothing(cli, options):
    assert cli("fetch", "--out", "hard", *options).status == 2
