import csv
import io
import tracemalloc
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import Dataset

from kanedge.errors import InputError
from kanedge.fleet.outbox import Kind, Outbox
from kanedge.io.dicom.scan import Scan
from kanedge.io.dicom.tags import laterality, pixel_aspect
from tests import dcmtk
from tests.samples import need, save
from tests.scanner import (
    SECRETS,
    cut,
    drawn_scan,
    h264,
    image,
    jpeg_loop,
    mpeg_loop,
    real_files,
    region,
    written,
)

BOX = ",".join(map(str, drawn_scan()[2]))


@pytest.fixture(autouse=True)
def _dcmtk():
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")


def tinted():
    return (drawn_scan()[0] * (1, 0.7, 0.3)).astype(np.uint8)


def test_every_real_file_gives_the_picture_that_dcmtk_renders():
    unrendered = set()
    for path in real_files().values():
        scan = Scan(path)
        if (theirs := dcmtk.rendered(path, "theirs.ppm", scan.frames - 1)) is None:
            unrendered.add(path.name)
        else:
            assert np.array_equal(scan.picture(scan.frames - 1), theirs), path.name
    assert len(real_files()) == 21 and len(unrendered) == 5, unrendered


def test_what_dcmtk_cannot_render_matches_its_twin():
    twins = {
        "US1_J2KR": "US1_UNCR",
        "US1_J2KI": "US1_UNCI",
        "gdcm-US-ALOKA-16_big": "gdcm-US-ALOKA-16",
    }
    for pair in twins.items():
        one, other = (Scan(real_files()[name]).picture().astype(int) for name in pair)
        assert np.abs(one - other).mean() < 0.5 and one.std() > 10


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("dcmconv +ti", 0),
        ("dcmconv +tb", 0),
        ("dcmconv -F +ti", 0),
        ("dcmcrle", 0),
        ("dcmcjpls", 0),
        ("dcmcjpeg +e1", 0),
        ("dcmcjpeg +el +fs 4", 0),
        ("dcmcjpeg +eb +q 98", 1.5),
        ("dcmcjpeg +eb +q 98 +cr", 1.5),
        ("dcmcjpeg +ee +q 98 +s4", 1.5),
    ],
)
def test_each_encoding_gives_the_same_frames(command, error):
    for pixels, photometric in ((tinted()[:90], "RGB"), (tinted()[:90, :, 0], "MONOCHROME2")):
        frames = np.stack([pixels, pixels[::-1]])
        done = dcmtk.tool(*command.split(), written(image(frames, photometric), "a.dcm"), "b.dcm")
        assert not done.returncode, done.stderr
        scan, wanted = Scan(Path("b.dcm")), frames.reshape(2, 90, 400, -1).astype(int)
        if error:  # DCMTK stretches the greys that it compresses with loss.
            wanted = np.array([dcmtk.rendered("b.dcm", "b.ppm", index) for index in (0, 1)], int)
        assert np.abs(np.stack(list(scan.pictures())) - wanted).mean() <= error
        assert np.abs(scan.picture(1) - wanted[1]).mean() <= error


def test_each_photometric_form_is_converted_once():
    rgb, grey = tinted(), drawn_scan()[0]
    ybr = np.asarray(Image.fromarray(rgb).convert("YCbCr"))
    pairs = ybr.reshape(320, 200, 6)[..., [0, 3, 1, 2]].tobytes()
    forms = [
        (image(ybr, "YBR_FULL"), rgb),
        (image(ybr, "YBR_FULL", PhotometricInterpretation="YBR_FULL_422", PixelData=pairs), rgb),
        (image(rgb, "RGB", PlanarConfiguration=1, PixelData=rgb.transpose(2, 0, 1).tobytes()), rgb),
        (image(255 - grey[..., 0], "MONOCHROME1"), grey),
        (image(grey[..., 0] * np.uint16(16), bits=12), grey),
        (
            image(grey[..., 0] * np.int16(4) - 300, bits=16, WindowCenter=212, WindowWidth=1024),
            grey,
        ),
    ]
    for number, (dataset, wanted) in enumerate(forms):
        got = Scan(written(dataset, "a.dcm")).picture()
        assert np.abs(got - wanted.astype(int)).mean() < 1.5, number


@given(st.floats(0, 0.999), st.booleans())
def test_a_file_cut_anywhere_is_refused(share, looped):
    path = written(jpeg_loop(3) if looped else image(), "a.dcm")
    with pytest.raises(InputError):
        Scan(cut(path, int(share**4 * path.stat().st_size)))


def test_a_damaged_frame_is_never_filled_in():
    loop = jpeg_loop(1)
    whole = next(pydicom.encaps.generate_frames(loop.PixelData, number_of_frames=1))
    loop.PixelData = pydicom.encaps.encapsulate([whole[: len(whole) // 2] + b"\xff\xd9"])
    with pytest.raises(InputError, match="frame 0 is damaged"):
        Scan(written(loop, "a.dcm")).picture()


def test_a_thousand_frames_are_never_held_at_once():
    small = np.tile(drawn_scan()[0][:160, :200, 0], (1000, 1, 1))
    for path in (written(jpeg_loop(1000, (200, 160)), "a.dcm"), written(image(small), "b.dcm")):
        tracemalloc.start()
        count, peak = sum(1 for _ in Scan(path).pictures()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 1000 and peak < 20 * 200 * 160 * 3


@pytest.mark.parametrize(("container", "fragments"), [("mp4", 1), ("mpegts", 3), ("h264", 1)])
def test_each_frame_of_an_mpeg_4_loop_is_its_own(container, fragments):
    frames = [np.roll(drawn_scan()[0][:150, :208, 0], 9 * n, 1) for n in range(6)]
    stream = h264(frames, container)
    scan = Scan(written(mpeg_loop(frames, fragments, stream), "a.dcm"))
    for got in (list(scan.pictures()), [scan.picture(n) for n in range(6)]):
        errors = np.abs(np.subtract(got, np.stack([frames] * 3, -1), dtype=int))
        assert errors.mean((1, 2, 3)).max() < 2.5
    assert scan.regions[0].scale and scan.times_s()[1] == 0.04
    holed = stream[: len(stream) // 2] + bytes(400) + stream[len(stream) // 2 + 400 :]
    playlist = b"#EXTM3U\n#EXTINF:1,\nother.ts\n"
    for fault in ({"stream": playlist}, {"stream": holed}, {"Rows": 176}, {"NumberOfFrames": 7}):
        with pytest.raises(InputError, match="damaged"):
            list(Scan(written(mpeg_loop(frames, **fault), "b.dcm")).pictures())


@pytest.mark.parametrize("container", ["mp4", "mpegts", "h264"])
@pytest.mark.parametrize("tuning", ["keyint=5", "keyint=5:open-gop=1", "keyint=5:intra-refresh=1"])
def test_a_frame_from_within_an_mpeg_4_loop_is_the_one_that_playing_gives(container, tuning):
    frames = [np.roll(drawn_scan()[0][:64, :96, 0], 3 * n, 1) for n in range(13)]
    scan = Scan(written(mpeg_loop(frames, stream=h264(frames, container, tuning)), "a.dcm"))
    assert np.array_equal(list(scan.pictures()), [scan.picture(n) for n in range(13)])


def test_a_volume_in_a_folder_is_named_as_unsupported(cli):
    written(image(SOPClassUID=pydicom.uid.EnhancedUSVolumeStorage), "usb/a.dcm")
    outcome = cli("run", "ultrasound", "usb", "--box", BOX, "--json")
    assert outcome.status and "US Volume Storage is not supported" in outcome.lines[0]["error"]


def test_the_side_and_a_pixels_shape_are_read_from_the_tags():
    left = coded("76752008", "Breast")
    left[0].AnatomicRegionModifierSequence = coded("7771000", "Left")
    sides = [
        ({"Laterality": "R"}, "R"),
        ({"ImageLaterality": "L"}, "L"),
        ({"AnatomicRegionSequence": left}, "L"),
        ({"AnatomicRegionSequence": left, "Laterality": "R"}, ""),
        ({"ImageLaterality": "B", "StudyDescription": "LEFT BREAST"}, ""),
    ]
    assert [laterality(image(**tags)) for tags, _ in sides] == [side for _, side in sides]
    shapes = (
        image(PixelAspectRatio=[4, 3]),
        image(regions=[region((0, 0, 400, 320), (0.1, 0.2))]),
        image(PixelAspectRatio=[0, 0]),
    )
    read = (Scan(written(one, "a.dcm")).header for one in shapes)
    assert list(map(pixel_aspect, read)) == [4 / 3, 2, 1]


def ordered(reason):
    order = Dataset()
    order.ReasonForTheRequestedProcedure = reason
    return [order]


def coded(value, meaning):
    code = Dataset()
    code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning = value, "SCT", meaning
    return [code]


@pytest.mark.parametrize(
    ("tags", "other"),
    [
        ({}, False),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "SMALL PARTS"]}, False),
        ({"BodyPartExamined": "BREAST", "StudyDescription": "Abdomen"}, True),
        ({"BodyPartExamined": "BREAST", "ImageComments": "palpable, upper outer"}, False),
        ({"ProtocolName": "Breast", "ImageComments": "right thyroid lobe"}, True),
        ({"ProtocolName": "Breast", "ReasonForStudy": "thyroid nodule"}, True),
        ({"ProtocolName": "Breast", "RequestAttributesSequence": ordered("goitre, thyroid")}, True),
        ({"ProtocolName": "Breast", "RequestAttributesSequence": ordered("new lump")}, False),
        ({"ProtocolName": "Breast", "PerformedProcedureStepDescription": "Thyroid"}, True),
        ({"ProtocolName": "Breast", "ProcedureCodeSequence": coded("1", "US thyroid")}, True),
        ({"AnatomicRegionSequence": coded("76752008", "Mama")}, False),
        ({"StudyDescription": "US breast and thyroid", "SeriesDescription": "Thyroid"}, True),
        ({"BodyPartExamined": "KNEE"}, True),
        ({"AnatomicRegionSequence": coded("10200004", "Liver")}, True),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "OBSTETRICAL"]}, True),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "INTRAOPERATIVE"]}, True),
        ({"ImageType": ["DERIVED", "PRIMARY", "", "0001", "GEMSSINGLEFRAME"]}, False),
        ({"ImageType": "ORIGINAL"}, False),
        ({"Modality": "CT"}, True),
    ],
)
def test_anatomy_is_read_from_the_tags(tags, other):
    assert Scan(written(image(**tags), "a.dcm")).other_anatomy is other


@pytest.mark.parametrize(("mm", "taken"), [(0.02, True), (1.2, True), (10, False), (1e-9, False)])
def test_a_scale_that_no_scanner_has_gives_no_millimetres(mm, taken):
    scan = Scan(written(image(regions=[region((0, 0, 400, 320), (mm, mm))]), "a.dcm"))
    assert bool(scan.regions[0].scale) is taken


def test_run_measures_a_scanners_export_and_names_nothing_after_it(cli):
    panes = [region((0, 0, 400, 320), (0.1, 0.2))]
    written(image(regions=panes), "usb/1.2.840.MRN4471902")
    written(image(regions=[], BodyPartExamined="THYROID"), "usb/IM2")
    written(jpeg_loop(2), "usb/IM3.DCM")
    written(image(SOPClassUID=pydicom.uid.ComprehensiveSRStorage), "usb/SR1")
    cut(written(image(), "usb/IM4"), 60_000)
    Path("usb/README").write_text("hello")
    outcome = cli("run", "ultrasound", "usb", "--box", BOX, "--json", "--out", "out")
    scaled, bare, _, looped, failed = outcome.lines
    mask, truth = np.asarray(Image.open(scaled["mask"])), drawn_scan()[1]
    assert (mask & truth).sum() / (mask | truth).sum() > 0.7
    assert scaled["area_mm2"] == pytest.approx(mask.sum() * 0.02) and scaled["severity_pct"] is None
    low, high = scaled["findings"][0]["area_interval_mm2"]
    assert low < scaled["area_mm2"] < high and np.asarray(Image.open(scaled["uncertainty"])).any()
    assert bare["area_mm2"] is None and bare["findings"][0]["unit"] == "px"
    assert "other anatomy" in bare["quality"] and (looped["frame"], looped["time_s"]) == (1, 0.04)
    assert outcome.status == 1 and "cut short" in failed["error"]
    assert all(path.name.startswith("dicom-") for path in Path("out").iterdir())


def test_run_takes_boxes_and_clicks_in_every_format(cli):
    run = "run", "ultrasound", save(Path("a.png"), drawn_scan()[0]), "--box", BOX
    (line,) = cli(*run, "--box", "390,300,330,250", "--json").lines
    assert [f["box"] for f in line["findings"]] == [list(drawn_scan()[2]), [330, 250, 390, 300]]
    area = line["findings"][0]["area_px"]
    (row,) = csv.DictReader(io.StringIO(cli(*run, "--csv").out))
    assert float(row["area_low_px"]) < int(row["area_px"]) == area < float(row["area_high_px"])
    assert f"{area} px" in cli(*run).out and line["box_origin"] == "operator"
    x, y = drawn_scan()[2][2] + 15, drawn_scan()[2][1] + 40
    assert cli(*run, "--click", f"{x},{y}", "--json").lines[0]["findings"][0]["box"][2] == x + 1
    y, x = np.argwhere(drawn_scan()[1])[200]
    assert (
        cli(*run, "--click-outside", f"{x},{y}", "--json").lines[0]["findings"][0]["area_px"] < area
    )


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("ultrasound", 2, "give --box"),
        ("ultrasound --box 1,2,3", 2, "--box takes X0,Y0,X1,Y1"),
        ("ultrasound --box 5,5,5,9", 2, "is empty"),
        ("ultrasound --box 500,500,600,600", 1, "outside the 400x320 image"),
        ("ultrasound --box 1,1,9,9 --auto-box", 2, "neither"),
        ("leaf --box 1,1,9,9", 2, "takes no box"),
    ],
)
def test_a_wrong_box_gets_one_message(cli, arguments, status, message):
    outcome = cli("run", *arguments.split(), written(image(), "a.dcm"))
    assert outcome.status == status and (outcome.out + outcome.err).count(message) == 1


def test_auto_box_leaves_other_anatomy_alone(cli):
    paths = [written(image(BodyPartExamined=part), f"{part}.dcm") for part in ("BREAST", "LIVER")]
    breast, liver = cli("run", "ultrasound", *paths, "--auto-box", "--json").lines
    assert breast["box_origin"] == "finder"
    assert breast["area_mm2"] == pytest.approx(drawn_scan()[1].sum() * 0.01, rel=0.3)
    assert not liver["findings"] and liver["area_mm2"] is None and "anatomy" in liver["reason"]


def test_auto_box_takes_a_clinics_own_word_for_a_breast(cli):
    run = "run", "ultrasound", written(image(BodyPartExamined="RINTA"), "a.dcm"), "--auto-box"
    for word, findings in ((" ", 0), ("rinta", 1)):
        (line,) = cli(*run, "--json", "--breast-word", word).lines
        assert len(line["findings"]) == findings


def test_each_pane_of_a_dual_screen_gets_the_finding_that_it_gets_alone(cli):
    scan, screen = drawn_scan()[0], np.zeros((768, 1024, 3), np.uint8)
    screen[:50] = 30, 60, 140
    screen[140:460, 60:460] = screen[140:460, 480:880] = scan
    panes = [region((x, 140, x + 400, 460)) for x in (60, 480)]
    paths = written(image(scan, "RGB"), "a.dcm"), written(image(screen, "RGB", panes), "b.dcm")
    alone, dual = cli("run", "ultrasound", *paths, "--auto-box", "--json").lines
    (one,) = alone["findings"]
    assert len(dual["findings"]) == 2 and not dual["quality"]
    for found in dual["findings"]:
        assert all(found[k] == pytest.approx(one[k], abs=0.1) for k in ("longest", "depth"))


def test_nothing_of_a_patient_is_recorded_for_mqtt(cli, mosquitto):
    sources = written(image(), "MRN4471902.dcm"), save(Path("MRN4471902.png"), drawn_scan()[0])
    link = "--mqtt", mosquitto.url, "--outbox-dir", "outbox"
    lines = cli("run", "ultrasound", *sources, "--box", BOX, "--json", *link).lines
    outbox = Outbox(Path("outbox"))
    outbox.send_again(destination := outbox.backlogs()[0].destination)
    items = outbox.unsent(destination, 9)
    text = b"".join(item.payload for item in items).decode()
    assert [item.kind for item in items] == [Kind.severity] * 2 and lines[0]["source_id"] in text
    assert not any(secret in text for secret in SECRETS)
