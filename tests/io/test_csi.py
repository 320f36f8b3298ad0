import threading
from pathlib import Path

import cv2
import pytest

from kanedge.errors import InputError
from kanedge.io import csi
from tests.samples import leaf_photo, write_video


def test_a_csi_source_is_opened_through_gstreamer_and_measured(cli, monkeypatch):
    """A video stands in for the camera."""
    video, capture, opened = write_video(Path("v.avi"), [leaf_photo()[0]] * 3), cv2.VideoCapture, []
    monkeypatch.setattr(csi, "has_gstreamer", lambda: True)
    monkeypatch.setattr(
        cv2, "VideoCapture", lambda *given: opened.append(given) or capture(str(video))
    )
    outcome = cli(
        "run", "leaf", "csi://1?size=1920x1080&flip=2", "--json", "--backend", "onnxruntime"
    )
    ((pipeline, interface),) = opened
    assert interface == cv2.CAP_GSTREAMER and pipeline.startswith("nvarguscamerasrc sensor-id=1 ! ")
    assert "width=1920,height=1080,framerate=30/1 ! nvvidconv flip-method=2 " in pipeline
    assert outcome.lines[0]["source"] == "csi://1" and outcome.lines[0]["severity_pct"] > 0
    assert "stopped sending" in outcome.lines[-1]["error"]


@pytest.mark.parametrize(
    "rest", ["", "front", "0?fps=30 ! fakesink", "0?fps=", "0?width=640", "0?flip=9"]
)
def test_only_numbers_reach_the_pipeline(rest):
    with pytest.raises(InputError, match="csi://NUMBER"):
        csi.pipeline(f"csi://{rest}")


def test_an_opencv_without_gstreamer_is_named(monkeypatch):
    monkeypatch.setattr(csi, "has_gstreamer", lambda: False)
    with pytest.raises(InputError, match=r"no GStreamer.*-m kanedge\.tools\.jetson"):
        csi.open_camera("csi://0")


def test_a_pipeline_that_never_starts_is_given_up(monkeypatch):
    never = threading.Event()
    monkeypatch.setattr(csi, "has_gstreamer", lambda: True)
    monkeypatch.setattr(csi, "OPEN_SECONDS", 0.05)
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: never.wait())
    with pytest.raises(InputError, match="no such CSI camera"):
        csi.open_camera("csi://0")
    never.set()
