import csv
import io
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request
import zipfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlsplit

import numpy as np
import pytest
from PIL import Image

from kanedge.io.photos import read_photo
from kanedge.tasks.images.dataset import open_dataset
from kanedge.web.studio import store
from kanedge.web.studio.app import studio
from tests.http_client import ask
from tests.samples import leaf_photo, save


@pytest.fixture
def url(leaf):
    with studio(leaf, port=0) as url:
        yield url


def upload(url, name, content):
    return ask(url, "POST /api/photos", content, {"X-Name": quote(name)})


def photo_file(seed=0, **options):
    return save(Path(f"{seed}.jpg"), leaf_photo(seed=seed)[0], **options).read_bytes()


def test_other_names_and_sites_are_refused_on_loopback(url):
    port = urlsplit(url).port
    assert url.startswith(f"http://127.0.0.1:{port}/?token=")
    for host in (f"localhost:{port}", f"[::1]:{port}"):
        assert ask(url, "GET /", headers={"Host": host, "Origin": f"http://{host}"}).status == 200
    for headers in (
        {"Host": f"other.example:{port}"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "[broken"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert ask(url, "GET /api/studio", headers=headers).status == 403
        assert ask(url, "DELETE /api/photos", headers=headers).status == 403
    assert ask(url, "GET /").headers["Cache-Control"] == "no-store"


def test_the_link_for_other_devices_has_the_address_of_a_real_network(leaf, monkeypatch):
    own = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": "10.0.0.2", "eth1": "192.168.1.7"}
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=own[name])] for name in own}
    states = {name: SimpleNamespace(isup=name != "eth0") for name in own}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: entries)
    monkeypatch.setattr("psutil.net_if_stats", lambda: states)
    with studio(leaf, "0.0.0.0", 0) as link:
        assert urlsplit(link).hostname == "192.168.1.7"
        assert ask(link, "GET /", headers={"Host": urlsplit(link).netloc}).status == 200


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_everything_needs_the_token(leaf, host):
    with studio(leaf, host, 0) as link:
        url, token = link.split("?token=")
        assert ask(url, "POST /api/photos").status == 401
        for line in ("GET /", "GET /?token=wrong", "GET /page/studio.js", "GET /api/labels.zip"):
            assert ask(url, line).status == 401
        welcome = ask(url, f"GET /?token={token}")
        cookie = {"Cookie": welcome.headers["Set-Cookie"].split(";")[0]}
        assert welcome.headers["Location"] == "/" and "HttpOnly" in welcome.headers["Set-Cookie"]
        for headers in (cookie, {"Authorization": f"Bearer {token}"}):
            assert ask(url, "GET /api/studio", headers=headers).json["photos"] == []
        assert ask(url, "GET /", headers=cookie | {"Host": "other.example"}).status == 403


def test_an_upload_past_the_limit_is_refused_before_any_of_it_is_sent(url):
    answer = ask(url, "POST /api/photos", headers={"Content-Length": "64000001"})
    assert (answer.status, answer.body) == (413, b"larger than the limit of 64 MB")
    assert ask(url, "POST /api/photos", headers={"Transfer-Encoding": "chunked"}).status == 411
    assert ask(url, "POST /api/photos/x/edit", headers={"Content-Length": "1000001"}).status == 413
    assert upload(url, "a.jpg", photo_file()).json["reading"]["grade"] == "moderate"


def test_a_full_studio_says_so_and_has_room_again_once_cleared(url, monkeypatch):
    content = photo_file()
    monkeypatch.setattr(store, "MAX_BYTES", len(content) + 1)
    assert upload(url, "a.jpg", content).status == 200
    assert b"holds at most" in upload(url, "b.jpg", content).body
    ask(url, "DELETE /api/photos")
    assert upload(url, "b.jpg", content).status == 200


def test_the_csv_is_what_run_prints_and_names_stay_text(url, cli):
    files = {"=cmd().jpg": photo_file(), "葉 2.jpg": photo_file(1), "cut.jpg": photo_file()[:2000]}
    for name, content in files.items():
        Path(name).write_bytes(content)
        upload(url, name, content)
    text = ask(url, "GET /api/results.csv").body.decode("utf-8-sig")
    assert text == cli("run", "leaf", *files, "--csv", "--backend", "onnxruntime").out
    first, _, last = csv.DictReader(io.StringIO(text))
    assert first["source"] == "'=cmd().jpg" and last["error"] and not last["severity_pct"]


def test_downloaded_labels_train_as_the_masks_that_were_shown(url, leaf):
    turned = Image.Exif()
    turned[0x0112] = 6
    names = ["a/1.jpg", "a/1.JPEG", "../../b\\1.jpg", "no ending"]
    contents = [photo_file(0), photo_file(1, exif=turned), photo_file(2), photo_file(3)]
    for name, content in zip(names, contents, strict=True):
        upload(url, name, content)
    upload(url, "empty.jpg", b"")
    grey = Image.fromarray(leaf_photo()[0]).convert("L")
    assert upload(url, "grey.png", save(Path("g.png"), grey).read_bytes()).json["reading"]["reason"]
    archive = zipfile.ZipFile(io.BytesIO(ask(url, "GET /api/labels.zip").body))
    photos = [name for name in archive.namelist() if not name.endswith((".json", ".txt"))]
    assert photos == ["a/1.jpg", "a/1-2.JPEG", "b/1.jpg", "no ending.jpeg"]
    archive.extractall("labels")
    dataset = open_dataset(Path("labels"))
    assert list(dataset.classes) == leaf.classes and len(dataset.examples) == 4
    for example in dataset.examples:
        shown = leaf.predict_photo(read_photo(example.image, leaf.spec.decode_size)).mask
        assert shown.max() == 2 and np.mean(dataset.read(example)[1] == shown) > 0.99


def labels(url):
    return zipfile.ZipFile(io.BytesIO(ask(url, "GET /api/labels.zip").body))


def test_a_folder_named_test_is_trained_on_unless_there_is_one_named_train(url):
    for name in ("test/1.jpg", "test/2.jpg", "plot/Val2024/3.jpg", "contest/4.jpg"):
        upload(url, name, photo_file())
    labels(url).extractall("labels")
    assert [example.split for example in open_dataset(Path("labels")).examples] == [None] * 4
    upload(url, "train/5.jpg", photo_file())
    assert {"test/1.jpg", "train/5.jpg", "contest/4.jpg"} < set(labels(url).namelist())


def test_what_labelme_cannot_open_is_converted_and_nothing_measured_is_no_download(url):
    assert "raw file" in upload(url, "a.dng", photo_file()).json["error"]
    assert b"no photo has been measured" in ask(url, "GET /api/labels.zip").body
    upload(url, "a.avif", save(Path("a.avif"), leaf_photo()[0], speed=10).read_bytes())
    assert Image.open(labels(url).open("a.jpeg")).format == "JPEG"


def test_our_own_results_in_a_folder_are_passed_over(url, cli):
    photo_file()
    cli("run", "leaf", "0.jpg", "--out", "out")
    for name in ("out/0.png", "out/0.overlay.jpg"):
        assert upload(url, name, Path(name).read_bytes()).json is None


def test_the_command_serves_https_logs_nothing_and_stops_cleanly():
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout k.pem"
    own = "-out c.pem -subj /CN=studio -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{certify} {own}".split(), check=True, capture_output=True)
    options = ["--port", "0", "--tls-cert", "c.pem", "--tls-key", "k.pem"]
    command = [sys.executable, "-m", "kanedge", "studio", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            url = process.stdout.readline().decode().split()[1]
            context = ssl.create_default_context(cafile="c.pem")
            opener = urllib.request.build_opener(
                urllib.request.HTTPSHandler(context=context), urllib.request.HTTPCookieProcessor()
            )
            with opener.open(url) as page:
                assert url.startswith("https://") and b"kanedge studio" in page.read()
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate()[1] == b"" and process.returncode == 0


def test_what_cannot_start_says_why(url, cli):
    for options, cause in (
        (["--port", urlsplit(url).port], "already in use"),
        (["--camera", "nowhere"], "neither a camera"),
        (["--port", 0, "--tls-cert", "missing.pem"], "certificate"),
    ):
        outcome = cli("studio", *options)
        assert outcome.status == 2 and cause in outcome.err
