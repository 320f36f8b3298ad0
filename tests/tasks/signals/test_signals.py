"""An autoencoder from its training to its bundle, and each task as users ask for it."""

import csv
import io
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import kanedge
from kanedge.cli import main
from kanedge.compiler.validation.data import ValidationSet
from kanedge.compiler.validation.gate import Limits, tolerance_ratio
from kanedge.errors import CheckFailed, InputError
from kanedge.fleet import delivery, uplink
from kanedge.fleet.outbox import Outbox
from kanedge.metrics.ranking import auroc
from kanedge.models.forward import TorchBackend
from kanedge.runtime.backends.base import Backend
from kanedge.tasks.signals.architectures import ARCHITECTURES
from kanedge.tasks.signals.encoding import encoded, standardised
from kanedge.tasks.signals.evaluation import best_low_pass
from kanedge.tasks.signals.gate import SignalGate
from kanedge.tasks.signals.predictor import SignalPredictor
from kanedge.training.job import train, training_task_for
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig
from tests.fleet.office import collecting, stored
from tests.mosquitto import Mosquitto
from tests.signals import drawn_beats, joined, write_beats, write_signals
from tests.waiting import until

LABELS, BEATS = drawn_beats(40, seed=9)
NORMAL = BEATS[LABELS == 1]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_signals(tmp_path_factory.mktemp("signals") / "set", train=160)


@pytest.fixture(scope="module")
def bundle(data):
    out = data.with_name("Jane Doe.safetensors")
    with pytest.raises(SystemExit) as stop:
        main(["train", str(data), "--model", "kcae", "--out", str(out), "--epochs", "70"])
    assert not stop.value.code
    return kanedge.export(out, out.with_suffix(""), int8=True).folder


@pytest.fixture(scope="module")
def model(bundle):
    return kanedge.load(bundle, threads=1, backend="onnxruntime")


def test_the_architectures_have_like_numbers_of_parameters():
    counts = [sum(p.numel() for p in a.network(140).parameters()) for a in ARCHITECTURES.values()]
    assert len(counts) == 8 and max(counts) < 1.1 * min(counts)


def test_eval_beats_the_simple_methods_and_writes_its_page(cli, bundle, data, tmp_path):
    done = cli("eval", bundle, data, "--json", "--out", "report.html")
    (found,) = done.lines
    errors, made = found["mending"]["normal"], found["generating"]
    assert done.status == 0 and found["auroc"] == found["sensitivity"] == 1
    assert errors["denoise"] < errors["low_pass"] and errors["fill"] < errors["interpolation"] / 2
    assert made["to_real"] < 0.1
    page = (tmp_path / "report.html").read_text()
    assert page.count("<circle") == 32 + (120 + 32)  # The latent map, and the drift.


def test_run_names_each_bad_row_and_goes_on(cli, bundle, model, tmp_path):
    rows = [list(beat) for beat in BEATS[:8]]
    rows[1][5], rows[2], rows[4] = "NaN", [0.3] * 64, rows[4][:-1]
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    (tmp_path / "b.txt").write_text("")
    write_beats(tmp_path / "c.txt", 8, seed=9)
    done = cli("run", bundle, "a.csv", "b.txt", "c.txt", "--json")
    errors = [line["error"] for line in done.lines if "anomaly" not in line]
    causes = ["a.csv, row 2: sample 6", "a.csv, row 3: the signal is flat", "a.csv, row 5: wrong"]
    assert done.status == 1 and len(errors) == 4 and all(map(str.startswith, errors, causes))
    assert done.lines[7]["score"] == pytest.approx(model.predict(BEATS[7]).score, abs=1e-5)
    assert done.lines[7]["anomaly"] and done.lines[-1]["anomaly"] and len(done.lines) == 17


def test_no_name_or_sample_leaves_the_terminal(cli, bundle, mosquitto, tmp_path):
    with write_beats(tmp_path / "=John Roe.csv", 4).open("a") as file:
        print("1,Roe" + ",0.5" * 63, file=file)
    seen = mosquitto.watch()
    link = "--mqtt", mosquitto.url, "--robot-id", "bed3"
    done = cli("run", bundle, "=John Roe.csv", "--csv", "--out", "out", *link)
    printed = list(csv.DictReader(io.StringIO(done.out)))
    until(lambda: len(seen("kanedge/bed3/signal")) == 5)
    messages, (file,) = seen("kanedge/bed3/signal"), (tmp_path / "out").iterdir()
    assert printed[0]["source"] == "'=John Roe.csv" and messages[0]["source"] == printed[0]["alias"]
    assert [m["score"] for m in messages[:4]] == [float(row["score"]) for row in printed[:4]]
    assert messages[4]["anomaly"] is None and messages[4]["error"] == "unreadable"
    sent = f"{messages} {file.name} {file.read_text()}"
    assert "Roe" not in sent and "Doe" not in sent and file.read_text().count("\n") == 6
    assert Outbox().backlogs()[0].awaiting_receipt == 5
    assert f"Roe.csv as {messages[0]['source']}" in done.err


def test_results_that_the_access_list_denies_stay_in_the_outbox(
    cli, bundle, mosquitto, tmp_path, monkeypatch
):
    shipped = (Path(__file__).parents[3] / "export/mosquitto.acl").read_text()
    (acl := tmp_path / "acl").write_text(shipped.replace("%u/signal", "%u/other"))
    np.save("beats.npy", BEATS)
    broker = Mosquitto(tmp_path, f"allow_anonymous true\nacl_file {acl}")
    link = "--mqtt", broker.url.replace("//", "//bed3@"), "--robot-id", "bed3"
    office = broker.url.replace("//", "//collector@")

    def drain_once_sent(self, drain=uplink.Uplink.drain):
        """However long sending takes, no time is spent on receipts that cannot come."""
        until(lambda: self.has_collector and Outbox().backlogs()[0].awaiting_receipt == 40)
        drain(self)

    with broker, collecting(office), monkeypatch.context() as patch:
        patch.setattr(uplink.Uplink, "drain", drain_once_sent)
        patch.setattr(uplink, "_DRAIN_SECONDS", 0.1)
        patch.setattr(delivery, "_RECEIPT_SECONDS", 600)
        said = cli("run", bundle, "beats.npy", *link).err
    assert "40 messages got no receipt" in said and "broker lets" in said
    acl.write_text(shipped)
    with broker, collecting(office):
        until(lambda: cli("outbox", *link).status == 0 and not Outbox().backlogs())
    assert stored("signals") == 40


def test_results_wait_for_a_broker_and_those_that_do_not_fit_are_counted(cli, bundle, mosquitto):
    mosquitto.kill()
    np.save("many.npy", np.tile(BEATS, (10, 1)))
    link = "--mqtt", mosquitto.url, "--robot-id", "bed3"
    said = cli("run", bundle, "many.npy", *link, "--outbox-mb", 0.1).err
    kept, dropped = (int(re.findall(rf"(\d+) {w}", said)[-1]) for w in ("messages wait", "result"))
    assert kept + dropped == 400 and dropped
    mosquitto.start()
    seen = mosquitto.watch()
    assert cli("outbox", *link).status == 0
    until(lambda: [m["row"] for m in seen("kanedge/bed3/signal")] == list(range(dropped + 1, 401)))


@given(gain=st.floats(1e-6, 1e6), offset=st.floats(-100, 100))
def test_units_do_not_matter(model, gain, offset):
    plain, scaled = model.predict(BEATS[0]), model.predict((BEATS[0] + offset) * gain)
    assert scaled.score == pytest.approx(plain.score, rel=1e-3)
    assert np.allclose(scaled.reconstruction / gain - offset, plain.reconstruction, atol=1e-3)


def test_a_spike_beyond_eight_bits_counts_in_full():
    class Echo(Backend):
        def logits(self, pixels):
            return (pixels[0, :, 0] - 128.0) / 16

    spec = ARCHITECTURES["ae"].kind(size=(400, 1))
    result = SignalPredictor(spec, Echo()).predict(np.arange(400) == 7)
    assert result.score == pytest.approx((399**0.5 - 127 / 16) ** 2 / 400, rel=1e-2)


def test_denoising_and_filling_leave_an_abnormal_beat_abnormal(model):
    rng = np.random.default_rng(0)
    for beat in BEATS[LABELS == 2]:
        holed = np.where(abs(np.arange(64) - 50) < 4, np.nan, beat)
        filled, denoised = model.fill(holed), model.denoise(beat + rng.normal(0, 0.1, 64))
        assert np.array_equal(filled[:47], beat[:47]) and np.isfinite(filled).all()
        assert model.predict(filled).anomaly and np.std(denoised - beat) < 0.1


def test_each_task_runs_from_a_bundle_without_torch(cli, bundle, model, tmp_path):
    np.save("holed.npy", np.where(np.arange(64) // 6 == 3, np.nan, NORMAL))
    code = "import sys; sys.modules['torch'] = None; from kanedge.cli import main; main()"
    arguments = ["signal", "fill", bundle, "holed.npy", "--out", "filled.npy"]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert np.std(np.load("filled.npy") - NORMAL) < 0.1
    assert cli(*arguments).status == 2  # It overwrites nothing.
    for task in ("reconstruct", "denoise"):
        done = cli("signal", task, bundle, write_beats(tmp_path / "beats.csv", 3, seed=9))
        rows = np.loadtxt(io.StringIO(done.out), delimiter=",")
        assert (rows[:, 0] == 1).all() and 0 < np.std(rows[:, 1:] - BEATS[:3]) < 0.05
    made = np.loadtxt(
        io.StringIO(cli("signal", "generate", bundle, "--count", 40).out), delimiter=","
    )
    assert 0.3 < made.std(0).mean() / stats.zscore(NORMAL, axis=1).std(0).mean() < 3
    assert np.mean([model.predict(beat).anomaly for beat in made]) < 0.25


@pytest.mark.parametrize(("size", "skipped"), [(64, 0), (64, 29), (300, 170)])
def test_beats_are_found_in_a_recording_at_any_rate_and_phase(model, size, skipped):
    labels, beats = drawn_beats(30, 256, seed=4, every=6)
    sizes = np.random.default_rng(0).integers(-3, 4, 30) * (size // 50) + size
    found = list(model.predict_recording(joined(beats, sizes)[skipped:]))
    truths = labels[
        sizes.cumsum().searchsorted([skipped + (s.start + s.end) / 2 for s, _ in found])
    ]
    flags = np.array([result.anomaly for _, result in found])
    assert len(found) >= 28 and flags[truths == 2].all() and flags[truths == 1].mean() < 0.15


def test_a_pause_is_never_normal_and_what_has_no_beats_is_refused(model):
    trace = NORMAL.ravel().copy()
    trace[640:960] = 0
    (pause,) = [
        span for span, result in model.predict_recording(trace) if span.start < 800 < span.end
    ]
    assert "no beat was found" in pause.fault
    for other in (np.random.default_rng(0).normal(size=3000), -NORMAL.ravel(), np.ones(3000)):
        with pytest.raises(InputError, match=r"no beats like|flat"):
            list(model.predict_recording(other))


def test_a_gap_in_a_recording_is_an_error_until_it_is_filled(cli, bundle, model):
    trace = NORMAL.ravel().copy()
    trace[678:688] = np.nan
    assert [span.fault for span, _ in model.predict_recording(trace) if span.fault] == [
        "sample 679 is missing, NaN or infinite"
    ]
    np.savetxt("trace.csv", trace, header="mV", comments="")
    assert "trace.csv, row 680, samples" in cli("run", bundle, "trace.csv").out
    filled, failed = model.restore_recording("fill", trace)
    assert not failed and abs(filled - NORMAL.ravel()).max() < 0.1
    trace[678:900] = np.nan  # Long enough to look like a pause, which it is not known to be.
    assert all(
        "missing" in span.fault for span, result in model.predict_recording(trace) if not result
    )


def test_a_model_of_recordings_slides_its_window(tmp_path):
    def hum(seconds, seed):
        time, rng = np.arange(200 * seconds) / 200, np.random.default_rng(seed)
        return 0.5 * np.sin(2 * np.pi * 7.3 * time) + rng.normal(0, 0.02, len(time))

    (tmp_path / "set").mkdir()
    soundfile.write(tmp_path / "set/a.wav", hum(20, 0), 200)
    config = ModelConfig("ae-variational", settings={"size": (50,)})
    training_task = training_task_for(config, [tmp_path / "set"], 0)
    fitted = train(
        training_task, Schedule(None, 30, config.entry.optimizer_config), tmp_path / "m.safetensors"
    )
    model = SignalPredictor(fitted.spec, TorchBackend(fitted.network, fitted.spec))
    trace = hum(5, 1)[7:]
    trace[500:510] += 1
    found = list(model.predict_recording(trace, 200))
    hit = [result.anomaly for span, result in found if span.start <= 505 < span.end]
    assert hit == [True, True] and sum(result.anomaly for _, result in found) < 9
    assert (found[0][0].start, found[-1][0].end) == (0, len(trace))
    with pytest.raises(InputError, match="model's 200 Hz"):
        list(model.predict_recording(trace, 400))


def test_the_gate_fails_a_changed_network_without_labels(model):
    class Changed(Backend):
        def __init__(self, part):
            self.part = part

        def logits(self, pixels):
            output = model.backend.logits(pixels)
            output[self.part] *= 1.5
            return output

    def gate(beats):
        windows = [encoded(standardised(beat)[0]) for beat in beats]
        return SignalGate(model.spec, model.backend, [ValidationSet("some", windows)])

    assert tolerance_ratio(gate(BEATS).evaluate(model.backend), Limits())[0] == 0
    assert tolerance_ratio(gate(BEATS).evaluate(Changed(slice(64))), Limits())[0] > 1
    with pytest.raises(CheckFailed, match="flags nearly all"):
        gate(BEATS[LABELS == 2]).require_informative()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auroc_is_the_mann_whitney_statistic(pairs):
    scores, abnormal = map(np.array, zip((1, True), (2, False), *pairs, strict=True))
    count = stats.mannwhitneyu(scores[abnormal], scores[~abnormal], method="asymptotic").statistic
    assert auroc(scores, abnormal) == pytest.approx(count / abnormal.sum() / (~abnormal).sum())


def test_the_low_pass_to_beat_is_as_good_as_scipys_best():
    noisy = BEATS + np.random.default_rng(0).normal(0, 0.1, BEATS.shape)
    filters = (signal.butter(n, cutoff) for n in (1, 2, 4) for cutoff in np.arange(1, 19) / 20)
    best = min(np.mean((signal.filtfilt(*f, noisy, padtype="even") - BEATS) ** 2) for f in filters)
    assert best_low_pass(noisy, BEATS) < 1.02 * best
