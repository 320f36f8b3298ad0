from dataclasses import replace
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread

from kanedge.cart.patients import Patient
from kanedge.cart.results import Verifier, results
from kanedge.cart.site import Site
from kanedge.cart.stills import frame_of_loop, ultrasound_image
from kanedge.io.dicom.scan import Scan
from kanedge.metrics.lengths import measure
from kanedge.metrics.scale import Region, Scale, scale_for
from kanedge.tasks.prompted.examination import Examination, Lesion
from tests import dcmtk
from tests.samples import need
from tests.scanner import drawn_scan, image, jpeg_loop, real_files, region, source_of, written

NURSE = Verifier.of("Okafor, Ngozi", "St Elsewhere")


def examined(scan):
    """Two lesions that overlap."""
    y, x = np.indices(scan.size[::-1])
    masks = [np.hypot(x - scan.size[0] / 3 - at, 2 * y - scan.size[1]) < 20 + at for at in (0, 9)]
    lesions = tuple(
        Lesion((1, 1, 9, 9), mask, measure(mask, scale_for(mask, scan.regions), (500, 1500)), True)
        for mask in masks
    )
    return Examination(scan.size, "operator", lesions, ("other anatomy", "check"), model="m@1")


def valid(made, allowed=()):
    need(dcmtk.INSTALLED, "DCMTK and dicom3tools")
    paths = [written(dataset, f"out{number}.dcm") for number, dataset in enumerate(made)]
    assert {error for path in paths for error in dcmtk.errors(path)} <= set(allowed)
    return paths


def test_the_three_outputs_are_valid_and_read_back_the_same():
    panes = [region((0, 0, 401, 321), (0.1, 0.2), ReferencePixelX0=0, ReferencePixelY0=4)]
    scan = Scan(written(image(drawn_scan(size=(401, 321))[0], "RGB", panes), "a.dcm"))
    examination = examined(scan)
    paths = valid(results(scan.header, scan.picture(), examination, NURSE, Site()))
    seg, capture, report = hd.seg.segread(paths[0]), dcmread(paths[1]), hd.sr.srread(paths[2])
    masks = seg.get_pixels_by_source_instance([scan.header.SOPInstanceUID])[0]
    groups = report.content.get_volumetric_roi_measurement_groups()
    for number, (group, lesion) in enumerate(zip(groups, examination.lesions, strict=True)):
        assert np.array_equal(masks[..., number], lesion.mask)
        found, got = lesion.measures, group.get_measurements()
        wanted = found.longest, found.perpendicular, found.depth, found.area, *found.area_interval
        assert [m.value for m in got] == pytest.approx(wanted, abs=1e-4)
        assert [m.unit.value for m in got] == ["mm"] * 3 + ["mm2"] * 3
        assert group.referenced_segment.referenced_segment_numbers == [number + 1]
    changed = (capture.pixel_array[:321, :401] != scan.picture()).any(2)
    assert 200 < changed.sum() < 3000 and not changed[:, 200:].any()
    for result in (seg, capture, report):
        assert (result.PatientName, result.PatientID) == ("Müller^Agnès", "MRN4471902")
        assert result.StudyInstanceUID == scan.header.StudyInstanceUID
    assert report.VerifyingObserverSequence[0].VerifyingObserverName == "Okafor^Ngozi"
    text = dcmtk.tool("dsrdump", "+Pt", paths[2]).stdout
    assert all(part in text for part in ("TID 1500", "by the operator", "other anatomy", ": VERIF"))


@pytest.mark.parametrize(
    "name", ["ExplVR_BigEnd", "examples_palette", "gdcm-US-ALOKA-16", "US1_J2KI"]
)
def test_real_sources_add_no_errors_of_ours(name):
    scan = Scan(path := real_files()[name])
    made = results(scan.header, scan.picture(), examined(scan), None, Site())
    valid(made, allowed=dcmtk.errors(path))
    assert all("UNVERIFIED" in result.SeriesDescription for result in made)
    assert (made[2].VerificationFlag, made[2].PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    assert ("{pixels}" in str(made[2])) == (not scan.regions)


@pytest.mark.parametrize("operator", ["Smith", "Øster^山田"])
@pytest.mark.parametrize(
    ("charset", "name"),
    [("ISO_IR 144", "Иванова^Анна"), (["", "ISO 2022 IR 87"], "Yamada^Tarou=山田^太郎")],
)
def test_names_survive_in_any_character_set(charset, name, operator):
    retired = "1.2.840.10008.5.1.4.1.1.6"
    source = image(SpecificCharacterSet=charset, PatientName=name, SOPClassUID=retired)
    scan = Scan(written(source, "a.dcm"))
    for result in results(
        scan.header, scan.picture(), examined(scan), Verifier.of(operator, ""), Site()
    ):
        back = dcmread(written(result, "b.dcm"))
        assert back.PatientName == name and retired in [
            e.value for e in back.iterall() if e.VR == "UI"
        ]
    assert str(back.VerifyingObserverSequence[0].VerifyingObserverName).startswith(operator)


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8"])
def test_a_name_that_is_declared_as_utf_8_is_filed_as_it_was_meant(encoding):
    source = image(SpecificCharacterSet="ISO_IR 192", PatientName="Müller^Agnès".encode(encoding))
    scan = Scan(written(source, "a.dcm"))
    assert "Müller".encode(encoding) in Path("a.dcm").read_bytes()
    made = results(scan.header, scan.picture(), examined(scan), NURSE, Site())
    assert [dcmread(written(one, "b.dcm")).PatientName for one in made] == ["Müller^Agnès"] * 3


@pytest.mark.parametrize(
    "tags", [{"BodyPartExamined": "BREAST", "Laterality": "L"}, {"BodyPartExamined": "LIVER"}]
)
def test_a_loops_frame_is_filed_as_an_image_that_points_back(tags):
    scan = Scan(written(jpeg_loop(5, **tags), "a.dcm"))
    still = frame_of_loop(scan.picture(3), scan.header, 3)
    paths = valid([still, *results(still, scan.picture(3), examined(scan), NURSE, Site())])
    assert still.SourceImageSequence[0].ReferencedFrameNumber == 4
    assert source_of(dcmread(paths[3])) == still.SOPInstanceUID
    assert np.array_equal(Scan(paths[0]).picture(), scan.picture(3))
    assert Scan(paths[0]).regions == scan.regions


@pytest.mark.parametrize(
    ("site", "organ"), [(Site("L", True), "Breast"), (Site("R"), "Body structure")]
)
def test_the_side_is_in_every_result(site, organ):
    scan, side = Scan(written(image(), "a.dcm")), {"L": "Left", "R": "Right"}[site.side]
    paths = valid(results(scan.header, scan.picture(), examined(scan), NURSE, site))
    seg, capture, report = dcmread(paths[0]), dcmread(paths[1]), hd.sr.srread(paths[2])
    assert seg.ImageLaterality == capture.Laterality == site.side
    groups = report.content.get_volumetric_roi_measurement_groups()
    for segment, group in zip(seg.SegmentSequence, groups, strict=True):
        (region,), (where,) = segment.AnatomicRegionSequence, group.finding_sites
        assert region.CodeMeaning == where.value.meaning == organ
        assert (
            region.AnatomicRegionModifierSequence[0].CodeMeaning == where.laterality.meaning == side
        )


def test_a_live_frame_keeps_its_calibration_and_its_study():
    patient = Patient.typed("Ng, Zoë", "77", "1970-02-01", "f")
    regions, rgb = (
        (Region((0, 0, 401, 321), Scale((0.125, 0.25), 7.0)),),
        drawn_scan(size=(401, 321))[0],
    )
    one, other = (ultrasound_image(rgb, regions, patient) for _ in range(2))
    scan = Scan(valid([one])[0])
    assert scan.regions == regions and np.array_equal(scan.picture(), rgb)
    assert (scan.header.PatientName, scan.header.PatientBirthDate) == ("Ng^Zoë", "19700201")
    assert one.StudyInstanceUID == other.StudyInstanceUID != Patient.typed("A", "1").study_uid
    valid(results(one, rgb, replace(examined(scan), lesions=(), reason="none"), None, Site()))
