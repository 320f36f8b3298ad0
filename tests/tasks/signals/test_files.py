import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from kanedge.errors import InputError
from kanedge.tasks.signals.dataset import open_signals
from kanedge.tasks.signals.files import read_signals
from tests.signals import drawn_beats, write_beats, write_signals

LABELS, BEATS = drawn_beats(5, 40)
BEATS = BEATS.round(4)
TRACE = BEATS.ravel()


def lines(rows, mark=",", point="."):
    return [mark.join(str(cell).replace(".", point) for cell in row) for row in rows]


def saved(tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "signal.csv").write_bytes("\r\n".join(text).encode(encoding))
    return path


@given(
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,"]),
    label=st.sampled_from(["none", "first", "last", "word"]),
    header=st.booleans(),
    title=st.sampled_from(["none", "bare", "padded"]),
    blanks=st.booleans(),
    trailing=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    length=st.sampled_from([None, 40]),
)
def test_beats_read_the_same_however_they_were_saved(
    tmp_path_factory, style, label, header, title, blanks, trailing, encoding, length
):
    names = ["Normal" if code == 1 else "PVC" for code in LABELS] if label == "word" else LABELS
    rows = [[f"s{i}" for i in range(40)]] * header + BEATS.tolist()
    for row, name in zip(rows, ["label"] * header + list(names), strict=True):
        row[:] = {"none": row, "last": [*row, name]}.get(label, [name, *row]) + [""] * trailing
    titles = {"bare": ["Ward 3, bed 12"], "padded": ["Müller" + style[0] * (len(rows[0]) - 1)]}
    text = titles.get(title, []) + lines(rows, *style)
    text = [part for line in text for part in [line, "", style[0] * 40][: 1 + 2 * blanks]]
    read = read_signals(saved(tmp_path_factory.mktemp("csv"), text, encoding), length)
    assert np.array_equal(read.samples, BEATS) and not read.faults
    assert read.labels == (None if label == "none" else list(map(str, names)))


@pytest.mark.parametrize(
    "text",
    [
        lines(TRACE[:, None]),
        ["ECG (mV)", *lines(TRACE[:, None], point=",")],
        ["time,lead II", *lines(zip(np.arange(200) / 250, TRACE, strict=True))],
        lines(zip(np.arange(200) / 250, TRACE, strict=True), ";", ","),
        [f"2027-01-02 10:00:00.{i:03d},{value}" for i, value in enumerate(TRACE)],
        [",0", *lines(enumerate(TRACE))],
        lines([TRACE]),
        lines([["ecg", *TRACE, ""]]),
        lines([["", *range(200)], [0, *TRACE]]),
        lines([(np.arange(200) / 360).round(3), TRACE]),
        ["Name,Jane Doe", "Version,1.90", "", "Unit,µV", *lines(TRACE[:, None])],
        ["Sample rate,250", "Gain,200", "time,ecg", *lines(enumerate(TRACE))],
        ["note,ecg", f"start,{TRACE[0]}", *(f",{value}" for value in TRACE[1:])],
        ["ecg", "-", *lines(TRACE[:, None])],
        ["Ward 3", '""', "ecg", "mV", *lines(TRACE[:, None])],
        ["time,ecg", "s,-", *lines(enumerate(TRACE))],
        ["time,ecg", "hh:mm:ss,", *(f"10:00:00.{i:03d},{v}" for i, v in enumerate(TRACE))],
        ["time,ecg,note", *(f"10:00:00.{i:03d},{v},ok" for i, v in enumerate(TRACE)), "Total,9,"],
        lines(["#DIV/0!" if i in (0, 70, 199) else i, v] for i, v in enumerate(TRACE)),
        ["ecg,hr", *(f"{v},{'' if i % 40 else 60 + i % 7}" for i, v in enumerate(TRACE))],
        [
            line
            for part in np.split(TRACE, 2)
            for line in ["ecg,note", "mV,-", *(f"{value},ok" for value in part)]
        ],
        ["ecg,marker", *(f"{value},{int(i % 40 == 0)}" for i, value in enumerate(TRACE))],
    ],
)
def test_a_recording_is_a_column_or_a_row_with_or_without_its_times(tmp_path, text):
    assert np.array_equal(read_signals(saved(tmp_path, text), 40).samples, TRACE)


@pytest.mark.parametrize("big", ['"1,458.25"', '"1.458,25"', "1 458.25"])
def test_units_notes_and_grouped_thousands(tmp_path, big):
    rows = [f"{value},{i},ok" for i, value in enumerate([*TRACE[:50], big])]
    read = read_signals(saved(tmp_path, ["ecg,time,note", "uV,ms,-", *rows]), 40)
    assert np.array_equal(read.samples, [*TRACE[:50], 1458.25])


def test_a_first_line_of_sep_settles_what_a_comma_is(tmp_path):
    read = read_signals(saved(tmp_path, ["sep=;", "512,498", "510,497", "514,499"]))
    assert list(read.samples) == [512.498, 510.497, 514.499] and list(read.rows) == [2, 3, 4]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#WERT!", "#N/A", "Err:502", '""', "NaN"])
@pytest.mark.parametrize("row", [0, 70, 199])
def test_a_missing_sample_keeps_its_place(tmp_path, cell, row):
    text, expected = lines(TRACE[:, None]), TRACE.copy()
    text[row], expected[row] = cell, np.nan
    read = read_signals(saved(tmp_path, ["ecg", *text]), 40)
    assert np.array_equal(read.samples, expected, equal_nan=True)


def test_text_among_a_recordings_samples_is_named(tmp_path, capsys):
    text = lines(TRACE[:, None])
    text[70] = "(0.25)"
    assert list(np.flatnonzero(np.isnan(read_signals(saved(tmp_path, text)).samples))) == [70]
    assert "row 71: '(0.25)' is not a number" in capsys.readouterr().err


def test_a_header_settles_which_column_holds_the_labels(tmp_path):
    rows = [[label, *beat, "ok"] for label, beat in zip(LABELS, BEATS, strict=True)]
    header = ["label", *(f"s{i}" for i in range(40)), "remark"]
    read = read_signals(saved(tmp_path, lines([header, ["-"] * 42, *rows])), 40)
    assert np.array_equal(read.samples, BEATS) and read.labels == list(map(str, LABELS))


def test_the_index_and_numbered_header_of_pandas_are_not_samples(tmp_path):
    text = lines([["", *range(40)], *([i, *beat] for i, beat in enumerate(BEATS))])
    read = read_signals(saved(tmp_path, text), 40)
    assert np.array_equal(read.samples, BEATS) and read.labels is None


def test_the_name_that_pandas_gives_a_column_is_not_a_sample(tmp_path):
    counts = (TRACE * 200 + 1024).astype(int)
    for samples in (BEATS[0], counts):
        read = read_signals(saved(tmp_path, ["0", *map(str, samples)]), 40)
        assert np.array_equal(read.samples, samples) and read.rows[0] == 2
    assert len(read_signals(saved(tmp_path, ["0", *map(str, TRACE)]), 40).samples) == 201


@pytest.mark.parametrize("length", [None, 40])
@pytest.mark.parametrize(
    "rows",
    [
        [np.arange(40) * 4, *BEATS],
        [(np.arange(40) / 360 - 0.05).round(3), *BEATS],
        [["Sample rate", 250], ["Patient", 1234], *BEATS],
        [
            ["patient", "onset", *(f"s{i}" for i in range(40))],
            *([2, 0.81 * i + 1.5, *beat] for i, beat in enumerate(BEATS)),
        ],
    ],
)
def test_times_settings_and_ids_are_neither_beats_nor_samples(tmp_path, rows, length):
    read = read_signals(saved(tmp_path, lines(rows)), length)
    assert np.array_equal(read.samples, BEATS) and not read.faults and read.labels is None
    assert read.rows[-1] == len(rows)


@pytest.mark.parametrize("length", [None, 40])
def test_a_long_row_in_a_spreadsheet_fails_alone(tmp_path, length):
    rows = [[*beat, *[0.5 if i == 1 else ""] * 6] for i, beat in enumerate(BEATS)]
    read = read_signals(saved(tmp_path, lines(rows)), length)
    assert np.array_equal(read.samples, BEATS)
    assert read.faults == {1: "wrong length: it has 46 samples, and a beat has 40"}


def test_a_first_beat_of_nans_keeps_its_row(tmp_path):
    read = read_signals(saved(tmp_path, lines([range(40), ["NaN"] * 40, *BEATS])), 40)
    assert list(read.rows) == [2, 3, 4, 5, 6, 7] and np.isnan(read.samples[0]).all()


def test_blank_rows_within_a_column_are_mentioned(tmp_path, capsys):
    text = lines(TRACE[:, None])
    read = read_signals(saved(tmp_path, [*text[:50], "", *text[50:]]), 40)
    assert np.array_equal(read.samples, TRACE) and "row 51: blank" in capsys.readouterr().err


@pytest.mark.parametrize(
    "rows",
    [
        [[i, label, *beat] for i, (label, beat) in enumerate(zip(LABELS, BEATS, strict=True))],
        [[i, *beat] for i, beat in enumerate(BEATS, 1)],
        [[1234, *beat] for beat in BEATS],
        [[0.81 * i + 12.5, *beat] for i, beat in enumerate(BEATS)],
        [[*beat, 1, 2] for beat in BEATS],
    ],
)
def test_an_unnamed_index_id_or_time_beside_a_few_beats_is_never_learned_from(tmp_path, rows):
    with pytest.raises(InputError, match=r"[Hh]ead"):
        open_signals(saved(tmp_path, lines(rows)))


def test_whole_counts_are_samples_and_not_labels(tmp_path):
    counts = (BEATS * 20).astype(int)
    assert np.array_equal(read_signals(saved(tmp_path, lines(counts)), 40).samples, counts)


@pytest.mark.parametrize("length", [None, 50])
@pytest.mark.parametrize("place", [0, 50])
def test_zeros_that_pad_beats_are_not_their_labels(tmp_path, place, length):
    labels, beats = drawn_beats(20, 40)
    padded = np.c_[beats, np.zeros((20, 10))]
    read = read_signals(saved(tmp_path, lines(np.insert(padded, place, labels, 1))), length)
    assert np.array_equal(read.samples, padded) and read.labels == list(map(str, labels))


def test_a_label_never_stands_in_for_a_lost_sample(tmp_path):
    rows = [[label, *beat] for label, beat in zip(LABELS, BEATS, strict=True)]
    all_short = read_signals(saved(tmp_path, lines(row[:-1] for row in rows)), 40)
    assert len(all_short.faults) == 5 and "39 samples beside its label" in all_short.faults[0]
    rows[1].pop()
    rows[3][7] = "oops"
    read = read_signals(saved(tmp_path, lines(rows)), 40)
    assert list(read.rows[sorted(read.faults)]) == [2, 4] and "'oops' in column 8" in read.faults[3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ([], "empty"),
        (["just a note"], "no numbers"),
        (["512,498", "510,497", "514,499"], "one number or two.*sep=;"),
        (["sep=,", "512,498", "510,497", "514,499"], "2 leads.*--lead"),
        (["0,1;987", "0,2;1.024", "0,3;1.100"], "thousands"),
        (["0.1", '"0.2', "0.3"], "not valid CSV"),
        (lines([1, *beat, "ok"] for beat in BEATS), "column 1 or column 42.*header"),
        (["987", "1.024", "1.100"], "thousands"),
        (["0.0,0.1,0.5", "0.1,0.7,0.2", "0.2,0.3,0.4", "0.3,0.1,0.1"], "2 leads.*--lead"),
        (["360", *lines(TRACE[:, None])], "row 1: 360 is far from the samples"),
        (lines([i, *beat[1:]] for i, beat in enumerate(BEATS, 120)), "column 1 is unlike"),
        (lines([*beat[1:], 1234] for beat in BEATS), "column 40 is unlike"),
        ([f"{t},0.{t % 7}" for t in (1, 2, 3, 4, 9, 10)], "row 5: the time jumps"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"signal.csv.*{cause}"):
        read_signals(saved(tmp_path, text), 40)


@pytest.mark.parametrize(("kind", "full"), [(np.int16, 2**15), (np.int32, 2**31), (np.float32, 1)])
def test_wav_files_that_scipy_writes(tmp_path, kind, full):
    wavfile.write(path := tmp_path / "a.WAV", 360, (TRACE / 2 * full).astype(kind))
    read = read_signals(path)
    assert np.allclose(read.samples, TRACE / 2, atol=1e-4) and read.rate_hz == 360


def test_two_different_channels_damage_and_pickles_are_refused(tmp_path):
    soundfile.write(tmp_path / "stereo.wav", np.c_[TRACE, -TRACE] / 2, 250)
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.save(tmp_path / "cut.npy", BEATS)
    (tmp_path / "cut.npy").write_bytes((tmp_path / "cut.npy").read_bytes()[:500])
    (tmp_path / "text.wav").write_text("1,2")
    for name in ("stereo.wav", "objects.npy", "cut.npy", "text.wav"):
        with pytest.raises(InputError, match=name):
            read_signals(tmp_path / name)


def test_a_label_of_zero_is_not_guessed_at(tmp_path):
    np.save(tmp_path / "beats.npy", np.c_[BEATS, LABELS - 1])
    with pytest.raises(InputError, match=r"classes\.txt"):
        open_signals(tmp_path)
    for text in ("Normal\nectopic\n", "Classes:\nNormal\nectopic", "ectopic = 1\nnormal = 0"):
        (tmp_path / "classes.txt").write_text(text)
        assert [e.abnormal for e in open_signals(tmp_path).examples] == list(LABELS == 2)


def test_check_names_bad_rows_and_beats_on_both_sides(cli, tmp_path):
    data = write_signals(tmp_path / "set")
    report = cli("check", data, "--json")
    assert report.status == 0 and report.lines[0]["splits"]["val"]["abnormal"] == 8
    write_beats(data / "val/more.csv", 2, seed=1)
    with (data / "train/beats.txt").open("a") as file:
        print(1, *[0.5] * 64, file=file)
    report = cli("check", data)
    assert report.status == 1 and "beats.txt, row 97: the signal is flat" in report.out
    assert "more.csv, row 2 is a copy of" in report.out
