"""Whole recordings: their formats and leads, finding their beats, and models trained on them."""

import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import kanedge
from kanedge.errors import InputError
from kanedge.io import text_files
from kanedge.models.checkpoint import save_checkpoint
from kanedge.tasks.signals import peaks as peak_finding
from kanedge.tasks.signals import samples as lazy
from kanedge.tasks.signals.dataset import open_signals
from kanedge.tasks.signals.files import read_signals, signal_files
from kanedge.tasks.signals.leads import LeadChoice
from kanedge.tasks.signals.peaks import find_peaks, find_rhythm
from kanedge.tasks.signals.records import wfdb_beats
from kanedge.training.job import train, training_task_for
from kanedge.training.loop import Schedule
from kanedge.training.task import ModelConfig
from tests.samples import real_data
from tests.signals import drawn_recording, write_edf, write_wfdb

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
EARLY, WIDE = (20, 41), (30, 50)
TRACE, PEAKS = drawn_recording(60, seed=1, early=EARLY, wide=WIDE)
SHORT = (TRACE[:2000] * 200).round() / 200
LEADS = {"ECG I": -SHORT[::-1], "ECG II": SHORT}


def table(path, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    path.write_text("\n".join([*header, *rows]))
    return path


def saved(kind, leads=LEADS):
    path, both = Path(f"a [1].{kind.split()[0]}"), np.column_stack(list(leads.values()))
    if kind.startswith("hea"):
        return write_wfdb(Path("set [1]/a"), leads, 250, kind.split()[1])
    if kind in ("edf", "bdf"):
        return write_edf(path, leads, 250)
    if kind == "wav":
        soundfile.write(path, both, 250, "DOUBLE")
    elif kind.startswith("npy"):
        np.save(path, both.T if "rows" in kind else both)
    elif kind == "csv rows":
        table(path, [], list(leads), *both)
    else:
        header = ["'Elapsed time','ECG I','ECG II'", "'seconds','mV','mV'"]
        table(path, header, np.arange(len(both)) / 250, *both.T)
    return path


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(lazy, "BLOCK_SAMPLES", 333)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 2000)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(
    "kind", ["hea 212", "hea 16", "edf", "bdf", "wav", "npy", "npy rows", "csv", "csv rows"]
)
def test_a_lead_is_the_same_in_every_format_and_is_never_guessed(kind):
    path, named = saved(kind), kind[:3] not in ("wav", "npy")
    for lead in ("2", "ii", "Lead II") if named else ("2",):
        read = read_signals(path, 128, LeadChoice(lead))
        assert np.allclose(read.samples, SHORT, atol=1e-4)
        assert np.allclose(read.samples[700:1500], SHORT[700:1500], atol=1e-4)
        assert read.rate_hz == (None if kind[:3] in ("npy", "csv") else 250)
    assert np.allclose(
        read_signals(path, 128, LeadChoice(None, read.lead)).samples, SHORT, atol=1e-4
    )
    for lead in (None, "V5", "0", "3"):
        with pytest.raises(InputError, match="--lead.*1 ECG I, 2 ECG II" if named else "--lead"):
            read_signals(path, 128, LeadChoice(lead))


def test_one_lead_called_ecg_needs_no_option_and_one_called_otherwise_is_not_taken_for_it():
    path = write_edf(Path("sleep.edf"), {"EEG Fpz": -SHORT, "EKG": SHORT}, 250)
    assert read_signals(path).lead == "EKG"
    with pytest.raises(InputError, match="no single lead is called V5"):
        read_signals(table(Path("a.csv"), ["II"], SHORT), None, LeadChoice("V5"))
    with pytest.raises(InputError, match="no single lead is called 2"):
        read_signals(table(Path("a.csv"), [], SHORT), None, LeadChoice("2"))


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("empty", [",,", ",", ""])
def test_a_loggers_rows_may_leave_their_last_cells_out(empty):
    cells = [f"{v}{empty if i % 200 else ',61,980'}" for i, v in enumerate(SHORT)]
    times = list(1704103200000000000 + 7692308 * np.arange(2000))
    times[0] = times[900] = "#DIV/0!"
    read = read_signals(table(Path("a.csv"), ["time,ecg,hr,rr", "ns,mV,1/min,ms"], times, cells))
    assert np.array_equal(read.samples, SHORT) and np.array_equal(read.rows, np.arange(3, 2003))


@pytest.mark.usefixtures("_small_blocks")
def test_faults_far_down_a_table_are_found_as_those_at_its_top(capsys):
    cells, expected = [str(v).replace(".", ",") for v in SHORT], SHORT.copy()
    cells[1500], cells[1700], expected[1500] = "lost", f"\n{cells[1700]}", np.nan
    read = read_signals(table(Path("a.csv"), ["ecg"], [*cells, "End of file"]))
    assert np.array_equal(read.samples, expected, equal_nan=True)
    assert list(read.rows[1699:1701]) == [1701, 1703] and "row 1502" in capsys.readouterr().err
    with pytest.raises(InputError, match="row 1802: the time jumps"):
        read_signals(table(Path("b.csv"), ["t,ecg"], np.r_[:1800, 1810:2010], SHORT))
    clock = [f"2027-01-02T10:00:{n / 250:06.3f}Z" for n in np.r_[:1800, 1810:2010]]
    with pytest.raises(InputError, match="row 1802: the time jumps"):
        read_signals(table(Path("c.csv"), ["time,ecg"], clock, SHORT))


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(
    ("header", "row", "end"),
    [
        ("t I II", "{n}  7 {value}", []),
        ("note,I,II", '"bed 3, left",7,{value}', []),
        ("time,II", "10:00:00,{value}", ["Total,9"]),
    ],
)
def test_a_long_tables_later_rows_are_split_as_its_first_are(header, row, end):
    rows = [row.format(n=n, value=value) for n, value in enumerate(SHORT)]
    read = read_signals(table(Path("a.txt"), [header], rows + end), None, LeadChoice("II"))
    assert np.array_equal(read.samples, SHORT)


def test_a_table_with_its_newest_row_first_is_refused():
    seconds = np.arange(2000)[::-1] / 250
    for times in (seconds, [f"10:00:{second:06.3f}" for second in seconds]):
        with pytest.raises(InputError, match="times run backwards"):
            read_signals(table(Path("a.csv"), ["time,ecg"], times, SHORT))


def _clock(count):
    return (datetime(2027, 1, 2, 23, 59, 58) + timedelta(seconds=count / 250)).isoformat(
        timespec="milliseconds"
    )


TIMES = {
    "seconds": lambda count: count / 250,
    "rounded": lambda count: f"{count / 250:.2f}",
    "some unknown": lambda count: "#DIV/0!" if count % 100 in (0, 1, 50) else count / 250,
    "past midnight": _clock,
    "an 8-bit counter": lambda count: count % 256,
}


@pytest.mark.parametrize("block", [2000, 1 << 20])
@pytest.mark.parametrize("kind", TIMES)
def test_lost_or_repeated_rows_are_found_however_the_times_are_written(kind, block, monkeypatch):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", block)

    def read(counts):
        return read_signals(table(Path("a.csv"), ["time,ecg"], map(TIMES[kind], counts), SHORT))

    assert np.array_equal(read(range(2000)).samples, SHORT)
    with pytest.raises(InputError, match=r"row 180[23]: the time jumps"):
        read([*range(1800), *range(1850, 2050)])
    with pytest.raises(InputError, match=r"row 170[24]: the time goes back"):
        read([*range(1700), *range(1600, 1900)])


def test_a_phones_stamps_of_arrival_say_nothing_of_gaps():
    bursts = np.cumsum([0.2, 0.21, 0.19] * 12 + [0.4, 0.01, 0.2, 0.2]).repeat(50)
    read = read_signals(table(Path("a.csv"), ["time,ecg"], bursts, SHORT))
    assert np.array_equal(read.samples, SHORT)


@pytest.mark.parametrize("names", [("I", "II"), (1, 2)])
def test_leads_that_take_turns_in_one_column_are_not_read_as_one(names):
    times, values = np.arange(2000).repeat(2) / 250, np.column_stack([*LEADS.values()]).ravel()
    path = table(Path("a.csv"), ["time,channel,ecg"], times, names * 2000, values)
    with pytest.raises(InputError, match="take turns"):
        read_signals(path)


def test_samples_that_a_wav_header_does_not_count_are_mentioned(capsys):
    path = saved("wav", {"ECG": SHORT})
    read_signals(path)
    assert not capsys.readouterr().err
    path.write_bytes(path.read_bytes() + SHORT.tobytes())
    read_signals(path)
    assert "leaves out its last 16000 bytes" in capsys.readouterr().err


def test_damaged_and_interrupted_records_are_refused_by_name():
    header, edf, choice = saved("hea 212"), saved("edf"), LeadChoice("2")
    data, content = header.with_suffix(".dat"), edf.read_bytes()
    late = content.replace(b"EDF+C", b"EDF+D").replace(b"+7\x14\x14", b"+9\x14\x14")
    for path, damaged, cause in (
        (data, data.read_bytes()[:3000], "truncated"),
        (header, header.read_bytes().replace(b"a.dat", b"b.dat"), "header names is missing"),
        (header, b"\xff nothing", "not a WFDB record"),
        (edf, content[:-1500], "truncated: it holds 6 of 8"),
        (edf, late, "interrupted"),
        (edf, b"", "not EDF"),
        (wav := saved("wav"), wav.read_bytes()[:9000], "truncated"),
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=cause):
            read_signals(path, None, choice)


def test_a_record_of_segments_is_one_recording():
    for name in ("a", "b"):
        write_wfdb(Path("set", name), {"II": SHORT}, 250)
    Path("set/all.hea").write_text("all/2 1 250 4000\na 2000\nb 2000\n")
    (path,) = signal_files(Path("set"))
    assert np.allclose(read_signals(path).samples, np.r_[SHORT, SHORT])


@pytest.mark.parametrize(("rate", "gain"), [(100, 1), (360, -200), (2000, 1e-3)])
def test_every_annotated_beat_of_a_real_record_is_found_at_any_rate(rate, gain, monkeypatch):
    monkeypatch.setattr(peak_finding, "BLOCK_SAMPLES", 1000)
    header = real_data("mitbih") / "100.hea"
    samples = read_signals(header, None, LeadChoice("MLII")).samples[360 * 1400 : 360 * 1600]
    samples = gain * resample_poly(samples, rate, 360, padtype="line")
    marks = wfdb_beats(header)[0] - 1400
    marks, found = (
        marks[(marks > 1) & (marks < 199)],
        find_peaks(samples, find_rhythm(samples)) / rate,
    )
    assert found[(found > 1) & (found < 199)] == pytest.approx(marks, abs=0.07)


def test_noise_and_hum_have_no_rhythm_and_every_second_beat_may_be_early():
    noise = np.random.default_rng(0).normal(size=9000)
    for samples in (noise, noise.cumsum(), np.sin(np.arange(9000) / 20) + noise / 50):
        assert find_rhythm(samples) is None
    samples, peaks = drawn_recording(40, early=range(1, 40, 2), wide=range(1, 40, 2))
    assert find_peaks(samples, find_rhythm(samples)) == pytest.approx(peaks, abs=6)


def fitted(data, epochs=40, **settings):
    config, path = ModelConfig("ae", settings=settings), data.with_suffix(".safetensors")
    schedule = Schedule(None, epochs, config.entry.optimizer_config)
    save_checkpoint(train(training_task_for(config, [data], 0), schedule, path), path)
    return path


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    samples, _ = drawn_recording(200, early=(50, 190))
    leads = {"I": samples[::-1], "II": samples}
    return fitted(write_wfdb(tmp_path_factory.mktemp("ecg") / "first", leads, 250), lead="II")


def flagged_beats(model, samples, scale=1.0, rate=None):
    found = list(model.predict_recording(samples, rate))
    assert [span.peak / scale for span, _ in found] == pytest.approx(PEAKS, abs=6)
    return {beat for beat, (_, result) in enumerate(found) if result.anomaly}


@pytest.mark.parametrize(("rate", "stated"), [(250, None), (500, 500), (400, None)])
def test_a_model_of_a_recording_flags_early_and_wide_beats_at_any_rate(checkpoint, rate, stated):
    samples = resample_poly(TRACE, rate, 250, padtype="line")
    found = flagged_beats(kanedge.load(checkpoint), samples, rate / 250, stated)
    assert {*EARLY, *WIDE} <= found and len(found) <= 8


def test_run_and_eval_cut_alike_and_take_the_lead_that_was_trained_on(cli, checkpoint):
    symbols = ["A" if i in EARLY else "V" if i in WIDE else "N" for i in range(60)]
    write_wfdb(Path("set/later"), {"V1": -TRACE, "II": TRACE}, 250, "16", PEAKS, symbols)
    shutil.copy("set/later.dat", "set/stray.dat")
    Path("set/later.xlsx").touch()
    done = cli("run", checkpoint, "set", "--json")
    assert done.status == 0 and "Passed over 2 files" in done.err and "lead 'II'" in done.err
    assert done.lines[EARLY[0]]["interval"] == pytest.approx(0.72, abs=0.05)
    (scores,) = cli("eval", checkpoint, "set", "--json").lines
    assert (scores["windows"], scores["abnormal"], scores["sensitivity"]) == (60, 4, 1)
    assert scores["flagged"] == sum(line["anomaly"] for line in done.lines)
    named = cli("run", checkpoint, "set/later", "set/later.dat", "set/later.atr", "--json")
    assert [line["score"] for line in named.lines] == [line["score"] for line in done.lines]
    wrong = cli("run", checkpoint, "set", "--lead", "V1", "--json")
    assert wrong.status == 1 and "does not fit" in wrong.lines[0]["error"] and not wrong.lines[1:]
    assert "--lead" in cli("check", "set").err
    assert cli("check", "set", "--lead", "II", "--json").lines[0]["format"] == "beats"


def test_a_model_of_fixed_windows_gets_the_same_windows_from_a_recording(tmp_path):
    samples, peaks = drawn_recording(200)
    peaks = [peak - 5 + samples[peak - 5 : peak + 5].argmax() for peak in peaks]
    np.save(tmp_path / "beats.npy", [samples[peak - 45 : peak + 105] for peak in peaks])
    found = flagged_beats(kanedge.load(fitted(tmp_path / "beats.npy")), TRACE)
    assert {*EARLY, *WIDE} <= found and len(found) <= 12


def test_pauses_and_gaps_are_errors_and_all_of_a_cycle_is_restored(checkpoint):
    model, samples = kanedge.load(checkpoint), TRACE.copy()
    between = (PEAKS[:10] + 125)[:, None] + np.arange(4)  # After the T wave, where no window lies.
    samples[between] = samples[PEAKS[12] + 40 :][:10] = np.nan
    filled, failed = model.restore_recording("fill", samples)
    assert not failed and abs(filled - TRACE).max() < 0.15
    samples = TRACE.copy()
    samples[PEAKS[9] - 60 : PEAKS[12] - 70] = samples[PEAKS[9] - 60]
    samples[PEAKS[35] - 5 : PEAKS[35] + 5] = np.nan
    faults = [span.fault for span, result in model.predict_recording(samples) if not result]
    assert len(faults) == 2 and "no beat was found" in faults[0] and "missing" in faults[1]


def test_a_recording_with_beats_gets_sliding_windows_when_asked():
    np.save("a.npy", TRACE)
    assert open_signals(Path("a.npy")).spec.cut
    assert not open_signals(Path("a.npy"), slide=True).spec.aligned
