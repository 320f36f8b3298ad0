"""Robots and collectors over a real Mosquitto."""

import base64
import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kanedge
from kanedge.errors import InputError
from kanedge.fleet import delivery, messages, uplink
from kanedge.fleet.broker import broker_at
from kanedge.fleet.inspector import ERROR, WARN, Inspector, Settings
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.io.frames import Frame
from kanedge.io.photos import Photo
from kanedge.io.queue import UNADDRESSED, Item
from tests.fleet.drives import result as a_result
from tests.fleet.office import collecting, stored
from tests.mosquitto import Mosquitto
from tests.samples import leaf_photo, save
from tests.waiting import until

CHECKOUT = Path(kanedge.__file__).parents[1]
RGB = leaf_photo()[0]
FRAME = Frame("camera", "camera", Photo(RGB, (384, 320)))


@pytest.fixture(autouse=True)
def _unhurried(monkeypatch):
    """On a loaded machine, a slow receipt must not pass for a lost one."""
    monkeypatch.setattr(delivery, "_RECEIPT_SECONDS", 60)
    monkeypatch.setattr(uplink, "_DRAIN_SECONDS", 60)


@pytest.fixture
def send(cli):
    exif = Image.Exif()
    exif.get_ifd(0x8825).update({1: "S", 2: (20, 30, 0), 3: "W", 4: (41, 15, 0)})
    exif.get_ifd(0x8769).update({0x9003: "2026:06:01 09:00:00", 0x9011: "-03:00"})
    photo = save(Path("a.jpg"), RGB, exif=exif)
    return lambda url, *more, count=1: cli(
        "run", "leaf", *[photo] * count, "--json", "--robot-id", "r1", "--mqtt", url, *more
    )


def test_a_subscriber_gets_the_result_and_its_mask_once(send, mosquitto):
    seen = mosquitto.watch()
    (line,) = send(mosquitto.url).lines
    send(mosquitto.url)
    until(lambda: [s["online"] for s in seen("kanedge/r1/status")] == [True, False] * 2)
    (result, _), (mask, _) = seen("kanedge/r1/severity"), seen("kanedge/r1/mask")
    same = (
        "leaf_pct",
        "severity_by_class",
        "source",
        "width",
        "height",
        "severity_pct",
        "basis",
        "grade",
        "lesion_count",
    )
    assert all(result[key] == line[key] for key in same) and result["schema"] == 1
    assert result["time"] == "2026-06-01T12:00:00Z" and result["model"].startswith("leaf@")
    assert (result["position"]["lat"], result["position"]["lon"]) == (-20.5, -41.25)
    classes = np.asarray(Image.open(io.BytesIO(base64.urlsafe_b64decode(mask["png"]))))
    assert mask["id"] == result["id"]
    assert 100 * np.sum(classes == 2) / np.sum(classes > 0) == pytest.approx(
        line["severity_pct"], abs=1e-3
    )


def test_a_backlog_waits_for_its_own_broker_and_then_for_a_collector(
    send, cli, mosquitto, tmp_path
):
    mosquitto.kill()
    outcome = send(mosquitto.url, count=3)
    assert outcome.status == 0 and len(outcome.lines) == 3 and "7 messages wait" in outcome.err
    with Mosquitto(tmp_path) as other:
        seen = other.watch()
        send(other.url)
        until(lambda: len(seen("kanedge/r1/status")) == 2)
        assert len(seen("kanedge/r1/severity")) == 1
    mosquitto.start()
    seen = mosquitto.watch()
    send(mosquitto.url)
    until(lambda: len(seen("kanedge/r1/severity")) == 4)
    with collecting(mosquitto.url):
        send(mosquitto.url)
        assert (stored(), stored("masks"), stored("pictures")) == (5, 5, 3)
        (left,) = Outbox().backlogs()
        assert cli("outbox", "--mqtt", mosquitto.url, "--take-over", left.destination).status == 0
        assert stored() == 6 and Outbox().backlogs() == []


def test_repeats_are_stored_once_and_malformed_messages_are_counted(send, mosquitto):
    seen = mosquitto.watch()
    with collecting(mosquitto.url) as collector:
        tally = collector.tally
        send(mosquitto.url)
        good = until(lambda: seen("kanedge/r1/severity"))[0]
        changes = [{"severity_pct": 101}, {"robot": "r2"}, {"schema": 2}, {"time": "soon"}, {}]
        for payload in (b"\xff{", b"[" * 5000, *(json.dumps(good | c).encode() for c in changes)):
            mosquitto.publish("kanedge/r1/severity", payload)
        until(lambda: tally.repeated)
    assert (tally.stored, tally.repeated, tally.malformed, stored()) == (1, 1, 6, 1)


def test_the_collector_acknowledges_nothing_that_it_could_not_store(mosquitto):
    with (
        collecting(mosquitto.url) as collector,
        closing(Inspector(Settings(mqtt_url=mosquitto.url))) as robot,
    ):
        with closing(sqlite3.connect("survey.db", timeout=60)) as db:
            db.execute(
                "CREATE TRIGGER t BEFORE INSERT ON results BEGIN SELECT raise(ABORT, 'full'); END"
            )
        until(lambda: robot.health().values["collector"])
        robot.inspect(FRAME)
        until(lambda: "robots keep them" in collector.state)
        until(lambda: robot.health().values["awaiting_receipt"])
        mosquitto.publish("kanedge/other/status", b'{"online": true, "session": ""}')
        until(lambda: stored("robots WHERE robot = 'other'"))
        mask = messages.MaskMessage(id=a_result(1, None).id, png=b"\x89PNG")
        mosquitto.publish("kanedge/other/mask", mask.encoded())
        until(lambda: stored(f"masks WHERE id = '{mask.id}'"))
    assert "robots keep them" in collector.state
    assert stored() == 0 and Outbox().backlogs()[0].awaiting_receipt >= 1


def test_under_the_access_list_each_node_delivers_past_a_backlog_of_another_name(
    tmp_path, monkeypatch
):
    """As after a trial with the default id. Then two nodes on one computer have a user each."""
    monkeypatch.setattr(delivery, "_RECEIPT_SECONDS", 0.5)
    (acl := tmp_path / "acl").write_text((CHECKOUT / "export/mosquitto.acl").read_text())
    trial = (a_result(1, None, robot="default-id") for _ in range(250))
    with closing(Outbox()) as outbox:
        outbox.put(UNADDRESSED, [Item(r.robot, r.id, Kind.severity, r.encoded()) for r in trial])
    with Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}") as broker:

        def node(name):
            return closing(Inspector(Settings(name, broker.url.replace("//", f"//{name}@"))))

        with collecting(broker.url.replace("//", "//collector@")):
            with node("r1") as first, node("r2") as second:
                for robot in (first, second):
                    robot.inspect(FRAME)
                until(lambda: stored() == 2)
                health = until(lambda: "'default-id'" in (h := first.health()).summary and h)
                assert health.level == WARN
            with node("default-id"):
                until(lambda: stored() == 252)


def test_two_processes_share_an_outbox_and_two_collectors_share_the_work(mosquitto):
    photo = str(save(Path("a.png"), RGB))
    code = "import kanedge.cli as c, kanedge.fleet.uplink as u; u._DRAIN_SECONDS = 60; c.main()"
    run = [sys.executable, "-c", code, "run", "leaf", *[photo] * 40, "--mqtt", mosquitto.url]
    with collecting(mosquitto.url, "g") as first, collecting(mosquitto.url, "g") as second:
        runs = [
            subprocess.Popen([*run, "--robot-id", name], stdout=subprocess.DEVNULL) for name in "ab"
        ]
        assert [process.wait() for process in runs] == [0, 0]
    assert stored() == first.tally.stored + second.tally.stored == 80 and Outbox().backlogs() == []


def test_two_surveys_each_get_everything_and_one_that_was_away_counts_what_it_missed(
    send, cli, mosquitto
):
    seen = mosquitto.watch()
    with collecting(mosquitto.url, "g", "first.db") as first:
        send(mosquitto.url, count=3)
        until(
            lambda: any(s["results"] == 3 for s in seen(f"kanedge/collector/{first._survey}/size"))
        )
        with collecting(mosquitto.url, "g", "later.db"):
            until(lambda: any(status["others"] for status in seen("kanedge/collector")))
            send(mosquitto.url, count=4)
    assert [stored(survey=name) for name in ("first.db", "later.db")] == [7, 4]
    assert Outbox().backlogs() == []
    pages = []
    for surveys in (["later.db"], ["first.db"], ["later.db", "first.db"]):
        assert cli("report", *surveys).status == 0
        pages.append(Path("report/index.html").read_text())
    assert "Up to 3 results went to the survey first.db" in pages[0]
    assert not any("went to the survey" in page for page in pages[1:]) and "7 results" in pages[2]


def test_results_that_a_full_outbox_drops_after_sending_are_counted_everywhere(
    cli, mosquitto, caplog
):
    settings = Settings("r1", mosquitto.url, outbox_mb=0.1, masks=False, keep_frames=0)
    with closing(Inspector(settings)) as robot:
        result, recorder = robot.model.predict(RGB), robot._recorder
        for _ in range(4):
            recorder.store([i for _ in range(50) for i in recorder.items(FRAME, result, "m")])
            until(lambda: not robot.health().values["unsent"])
        dropped = robot.health().values["shed_results"]
        assert dropped and f"{dropped} results" in robot.health().summary
        assert (
            "no collector had stored" in caplog.text and f"{dropped} results" in recorder.finish()
        )
        with collecting(mosquitto.url):
            until(lambda: stored() + dropped == 200)
            recorder.uplink._stats_due = 0
            until(lambda: stored("robots WHERE stats IS NOT NULL"))
    cli("report", "survey.db")
    assert f"r1 has dropped {dropped} results" in Path("report/index.html").read_text()


def test_signal_scores_wait_for_a_collector_which_stores_them(cli, mosquitto):
    sample = CHECKOUT / "tests/stored/0.3.0/signals"
    done = cli("run", sample / "bundle", sample / "input.txt", "--json", "--mqtt", mosquitto.url)
    assert "No collector is running, so 4" in done.err
    with collecting(mosquitto.url):
        until(lambda: not cli("outbox", "--mqtt", mosquitto.url).status and not Outbox().backlogs())
    cli("report", "survey.db")
    rows = csv.DictReader(Path("report/signals.csv").read_text().splitlines())
    assert [float(row["score"]) for row in rows] == [line["score"] for line in done.lines]


def test_a_robot_of_an_earlier_release_gets_its_receipts(mosquitto):
    with closing(
        sqlite3.connect(shutil.copy(CHECKOUT / "tests/stored/0.1.0/fleet/outbox.db", "."))
    ) as db:
        messages = db.execute("SELECT id, kind, payload FROM message").fetchall()
    seen, kinds = mosquitto.watch(), ("severity", "mask")
    with collecting(mosquitto.url):
        for _, kind, payload in messages:
            mosquitto.publish(f"kanedge/rover/{kinds[kind]}", payload)
        until(
            lambda: (
                {(i, k) for r in seen("kanedge/rover/receipt") for k in (0, 1) for i in r[kinds[k]]}
                == {message[:2] for message in messages}
            )
        )
    assert {(s["schema"], type(s["session"])) for s in seen("kanedge/collector")} == {(1, str)}


def test_what_was_recorded_with_no_broker_goes_to_the_first_one(mosquitto):
    with closing(Inspector(Settings(robot_id="r1"))) as robot:
        robot.inspect(FRAME)
    seen = mosquitto.watch()
    with closing(Inspector(Settings(robot_id="r2", mqtt_url=mosquitto.url))):
        assert until(lambda: seen("kanedge/r1/severity"))[0]["position"] is None
        assert "unsent" in until(lambda: seen("kanedge/r2/stats"))[0]["values"]


def test_a_killed_robot_is_shown_offline(mosquitto):
    seen = mosquitto.watch()
    code = "from kanedge.fleet.inspector import *; Inspector(Settings('r1', sys.argv[1])); input()"
    command = [sys.executable, "-c", f"import sys; {code}", mosquitto.url]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as robot:
        until(lambda: seen("kanedge/r1/status"))
        robot.kill()
    assert until(lambda: seen("kanedge/r1/status")[1:])[0]["online"] is False


def test_remote_control_is_off_unless_asked_for(mosquitto, leaf):
    seen = mosquitto.watch()
    mosquitto.publish("kanedge/open/set", b'{"model": "retained"}', "-r")
    shut = Inspector(Settings("shut", mosquitto.url))
    opened = Inspector(Settings("open", mosquitto.url, remote_control=True))
    with closing(shut), closing(opened):
        until(lambda: seen("kanedge/shut/state") and seen("kanedge/open/state"))
        mosquitto.publish("kanedge/shut/set", b'{"enabled": false}')
        for payload in (b'{"enabld": false}', b'{"enabled": false}', b'{"model": "nothing"}'):
            mosquitto.publish("kanedge/open/set", payload)
        errors = until(lambda: [s["error"] for s in seen("kanedge/open/state") if s["error"]])
        assert (
            "no model 'nothing'" in errors[0] and opened.health().values["malformed_messages"] == 1
        )
        assert shut.enabled and not opened.enabled
        assert opened.inspect(FRAME).severity_pct == pytest.approx(
            leaf.predict(RGB).severity_pct, abs=0.5
        )


def test_a_full_disk_shows_in_health_and_stops_no_frame():
    with closing(Inspector(Settings())) as robot:
        outbox = robot._recorder.outbox
        outbox.backlogs()
        outbox._db.execute("PRAGMA max_page_count = 1")
        assert all(robot.inspect(FRAME).grade for _ in range(12))
        until(lambda: sum(map(robot.health().values.get, ("recorded", "not_recorded"))) == 12)
        assert robot.health().level == ERROR and "disk is full" in robot.health().summary
        outbox._db.execute("PRAGMA max_page_count = 100000")
        robot.inspect(FRAME)
        until(lambda: robot.health().level < ERROR)


def test_the_shipped_configuration_gives_verified_tls_and_passwords(
    send, cli, tmp_path, monkeypatch
):
    (tmp_path / "certs").mkdir()
    ca, passwords = "certs/kanedge.crt", tmp_path / "kanedge.passwd"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", ca, "-keyout", "certs/kanedge.key"], check=True)
    passwords.write_text("r1:s3cret\ncollector:s3cret\noperator:s3cret\n")
    subprocess.run(["mosquitto_passwd", "-U", passwords], check=True)
    (tmp_path / "kanedge.acl").write_text((CHECKOUT / "export/mosquitto.acl").read_text())
    config = (CHECKOUT / "export/mosquitto.conf").read_text().replace("listener 8883", "")
    Path("password").write_text("s3cret\r\n")
    with Mosquitto(tmp_path, config.replace("/etc/mosquitto", str(tmp_path))) as broker:
        url = f"mqtts://r1@127.0.0.1:{broker.port}"
        untrusted = send(url, "--mqtt-password-file", "password")
        wrong = send(url.replace("r1@", "r1:s3cret2@"), "--mqtt-ca-file", ca)
        assert "certificate verify failed" in untrusted.err and "Not authorized" in wrong.err
        monkeypatch.setenv("KANEDGE_MQTT_PASSWORD", "s3cret")
        with collecting(url.replace("r1", "collector"), ca_file=ca, password_file="password"):
            until(lambda: send(url, "--mqtt-ca-file", ca).status == 0 and not Outbox().backlogs())
            until(lambda: stored("robots"))
        operator = "--mqtt", url.replace("r1", "operator"), "--mqtt-ca-file", ca
        with closing(Inspector(Settings("r1", url, mqtt_ca_file=ca, remote_control=True))) as robot:
            robot._recorder.hard_frames.offer(FRAME, 0.9, "m")
            until(robot._recorder.hard_frames.names)
            until(lambda: "r1: 1 new frames" in cli("fetch", *operator, "--out", "frames").out)
    assert stored() >= 3 and "s3cret" not in untrusted.err + wrong.err + wrong.out


@pytest.mark.parametrize(
    "url", ["broker", "http://broker", "mqtt://u:s3cret@:1", "u:s3cret@h", "mqtt://u:s3/cret@h"]
)
def test_a_wrong_url_is_explained_without_its_password(send, url):
    outcome = send(url)
    assert outcome.status == 2 and "is not mqtt://" in outcome.err and "s3" not in outcome.err


@pytest.mark.parametrize(
    ("url", "content", "cause"),
    [
        ("mqtts://me@127.0.0.1", "", "one line"),
        ("mqtts://me@127.0.0.1", "secret\nnote\n", "one line"),
        ("mqtts://me:other@127.0.0.1", "secret", "not in both"),
        ("mqtt://me@127.0.0.1:8883", "secret", "is for TLS"),
        ("mqtt://me@127.0.0.1:0", "secret", "is not mqtt"),
    ],
)
def test_a_password_that_could_only_fail_or_leak_is_refused(tmp_path, url, content, cause):
    (file := tmp_path / "password").write_text(content)
    with pytest.raises(InputError, match=cause):
        broker_at(url, password_file=str(file))


def test_the_documented_json_schema_is_the_codes():
    assert json.loads((CHECKOUT / "docs/mqtt-schema.json").read_text()) == messages.json_schema()
