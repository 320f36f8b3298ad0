"""NRRD, MetaImage and DICOM series give what the same scan gives as NIfTI."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as itk
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, RLELossless
from scipy.spatial.transform import Rotation

from kanedge.errors import InputError
from kanedge.io.volumes.formats import read_volume
from kanedge.tasks.volumes.dataset import open_volumes
from tests.volumes import banded, heads, save

((HEAD, LABELS),) = heads(1, (16, 24, 12))
HEAD = (HEAD / HEAD.max() * 1000).astype(np.int16) * 2
AFFINE = np.eye(4)
AFFINE[:3, :3] = Rotation.from_euler("xz", (15, 170), True).as_matrix() * (0.8, 1.1, 2.5)
AFFINE[:3, 3] = 10, -20, 30
BUNDLE = Path(__file__).parents[1] / "stored/0.3.0/volumes/bundle"


def converted(name, voxels=HEAD, packed=True):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    itk.WriteImage(itk.ReadImage(save(Path(".a.nii"), voxels, AFFINE)), name, packed)
    return Path(name)


def item(**values):
    found = pydicom.Dataset()
    found.update(values)
    return found


def write_series(folder, uid="1.2.3", affine=AFFINE, enhanced=False, packed=False):
    """Neither the files' names nor their numbers give their order, and each has its own scale."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    lps, order = np.diag([-1, -1, 1, 1]) @ affine, np.random.default_rng(0).permutation(12)
    sides, paths = np.linalg.norm(lps[:3, :2], axis=0), []
    axes = item(ImageOrientationPatient=(lps[:3, :2] / sides).T.ravel().round(6).tolist())
    spacing = item(PixelSpacing=sides[::-1].round(6).tolist())
    places = [item(ImagePositionPatient=(lps @ (0, 0, k, 1))[:3].round(3).tolist()) for k in order]
    for number, k in enumerate([order] if enhanced else order):
        slope = 1 + number % 2
        scale = item(RescaleSlope=slope, RescaleIntercept=-1024)
        file = item(SeriesInstanceUID=uid, Modality="CT", InstanceNumber=number, PatientName="Roe")
        file.SOPClassUID = EnhancedCTImageStorage if enhanced else CTImageStorage
        file.file_meta = pydicom.FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
        file.set_pixel_data(((HEAD.T[k] + 1024) // slope).astype(np.uint16), "MONOCHROME2", 16)
        if enhanced:
            shared = item(PlaneOrientationSequence=[axes], PixelMeasuresSequence=[spacing])
            shared.PixelValueTransformationSequence = [scale]
            file.SharedFunctionalGroupsSequence = [shared]
            file.PerFrameFunctionalGroupsSequence = [
                item(PlanePositionSequence=[p]) for p in places
            ]
        else:
            for part in (axes, spacing, scale, places[number]):
                file.update(part)
        if packed:
            file.compress(RLELossless)
        paths.append(Path(folder, f"IM{uid[-1]}{number:03}"))
        file.save_as(paths[-1], enforce_file_format=True)
    return paths if enhanced else [paths[at] for at in order.argsort()]


def assert_is_the_head(scan, affine=AFFINE):
    assert np.array_equal(scan.channels[0], HEAD) and not scan.notes
    assert np.allclose(scan.grid.affine, affine, atol=1e-3)
    assert scan.grid.voxel_ml == pytest.approx(np.linalg.det(affine) / 1000, rel=1e-3)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("ending", ["nrrd", "nhdr", "mha", "mhd"])
def test_itks_formats_are_placed_as_nifti_is_and_refused_when_cut(ending, packed):
    assert_is_the_head(read_volume(path := converted(f"scans é/a.{ending}", packed=packed)))
    data = max(path.parent.iterdir(), key=lambda file: file.stat().st_size)
    whole = data.read_bytes()
    for damaged in (whole[:-700], whole[:-900] + bytes(200) + whole[-700:])[: 1 + packed]:
        data.write_bytes(damaged)
        with pytest.raises(InputError, match=f"a.{ending}: truncated"):
            read_volume(path)


@pytest.mark.parametrize(
    ("fields", "voxel_mm"),
    [
        ('space: RAS\nspace directions: (1,0,0) (0,2,0) (0,0,3)\nspace units: "cm" "cm" "cm"', 10),
        ("spacings: 1 2 3", 1),
        ('spacings: 1 2 3\nunits: "pixel" "pixel" "pixel"', None),
        ("content: no size", None),
    ],
)
def test_an_nrrd_has_millilitres_only_where_it_gives_a_size_in_a_known_unit(fields, voxel_mm):
    header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: 16 24 12\nendian: little\n{fields}"
    Path("a.nrrd").write_bytes(f"{header}\nencoding: raw\n\n".encode() + HEAD.tobytes("F"))
    scan = read_volume(Path("a.nrrd"))
    assert scan.grid.voxel_mm == (voxel_mm and (voxel_mm, 2 * voxel_mm, 3 * voxel_mm))
    assert (scan.grid.affine[0, 0] > 0) == ("RAS" in fields) == (not scan.notes)


def test_modalities_may_be_a_fourth_axis_or_a_voxels_components():
    parts = [itk.ReadImage(converted("a.mha", voxels)) for voxels in (HEAD, -HEAD)]
    for image in (itk.JoinSeries(parts), itk.Compose(parts)):
        itk.WriteImage(image, "both.nrrd")
        scan = read_volume(Path("both.nrrd"))
        assert np.array_equal(scan.channels, [HEAD, -HEAD])
        assert np.allclose(scan.grid.affine, AFFINE, atol=1e-3)


@pytest.mark.parametrize("kind", ["classic", "enhanced", "packed", "tilted"])
def test_a_series_is_ordered_by_position_and_rescaled(kind):
    affine = AFFINE.copy()
    affine[:3, 2] += affine[:3, 1] * 0.5 * (kind == "tilted")
    paths = write_series("ct", "1.2.3", affine, kind == "enhanced", kind == "packed")
    for path in (Path("ct"), paths[-1]):
        assert_is_the_head(read_volume(path), affine)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda paths: paths[5].unlink(), "2.5 to 5 mm apart, so some are missing"),
        (lambda paths: shutil.copy(paths[5], "ct/copy.dcm"), "several slices lie at one position"),
        (lambda paths: paths[-1].write_bytes(paths[-1].read_bytes()[:-99]), "truncated"),
        (lambda paths: paths[-1].write_bytes(paths[-1].read_bytes()[:560]), "truncated"),
        (lambda paths: paths[-1].write_bytes(b""), "truncated"),
        (lambda paths: [path.unlink() for path in paths[1:]], "not part of a volume"),
    ],
)
def test_a_series_that_is_not_whole_is_never_measured(damage, cause):
    damage(write_series("ct"))
    with pytest.raises(InputError, match=cause):
        read_volume(Path("ct"))


def test_run_measures_each_format_alike_and_counts_what_it_passes_over(cli):
    save(Path("in/a.nii.gz"), HEAD, AFFINE)
    for name in ("in/b.nrrd", "in/c.mhd", "in/b.seg.nrrd"):
        converted(name)
    for uid in ("1.2.3", "1.2.4"):
        paths = write_series("in/Roe", uid)
    scout = pydicom.dcmread(paths[0])
    scout.ImageType = ["ORIGINAL", "PRIMARY", "LOCALIZER"]
    scout.save_as("in/Roe/scout.dcm")
    Path("in/old.hdr").touch()
    done = cli("run", BUNDLE, "in", "--json", "--out", "out")
    assert done.status == 0 and len(done.lines) == 5 and "Passed over 3 files" in done.err
    masks = [nibabel.load(line["mask"]) for line in done.lines]
    for line, mask in zip(done.lines, masks, strict=True):
        assert line["volumes_ml"] == pytest.approx(done.lines[0]["volumes_ml"], rel=0.01)
        assert np.mean(mask.get_fdata() == masks[0].get_fdata()) > 0.999 and mask.get_fdata().any()
        assert np.allclose(mask.affine, AFFINE, atol=1e-3) and "Roe" not in line["mask"]
    assert len(cli("run", BUNDLE, *paths, "--json").lines) == 1
    write_series("one")
    assert banded().predict("one").voxels == banded().predict(paths).voxels
    assert banded().predict(paths).voxels == banded().predict("in/a.nii.gz").voxels


def test_a_set_may_mix_formats(cli):
    write_series("set/images/a")
    converted("set/labels/a.mha", LABELS)
    write_series("set/b/DICOM")
    converted("set/b/Segmentation.seg.nrrd", LABELS)
    converted("set/c.nrrd")
    converted("set/c.seg.nrrd", LABELS)
    dataset = open_volumes(Path("set"))
    assert sorted(v.case.name for v in dataset.volumes) == ["a", "b", "c"] and not dataset.faults
    assert all(np.array_equal(dataset.read(v, ["image"])[1], LABELS) for v in dataset.volumes)
    assert cli("check", "set", "--json").lines[0]["volumes"] == 3


@pytest.mark.parametrize("ending", ["NRRD", "MHA"])
def test_an_ending_may_be_in_capitals(ending):
    assert_is_the_head(read_volume(converted(f"a.{ending.lower()}").rename(f"b.{ending}")))


def test_slicers_segments_are_known_by_name_whatever_order_they_were_drawn_in():
    for case, order in (("a", 1), ("b", 1), ("c", -1)):
        converted(f"set/{case}.nrrd")
        values = np.array([0, *(1, 2)[::order]], np.uint8)[LABELS]
        label = itk.ReadImage(converted(f"set/{case}.seg.nrrd", values))
        for number, name in enumerate(("Rim", "core")[::order]):
            label.SetMetaData(f"Segment{number}_Name", name)
            label.SetMetaData(f"Segment{number}_LabelValue", str(number + 1))
        itk.WriteImage(label, f"set/{case}.seg.nrrd")
    (fault,) = open_volumes(Path("set")).faults
    assert "c.seg.nrrd gives core the value 1, where the set gives it 2" in fault.message
    Path("set/classes.txt").write_text("background\nrim\ncore")
    dataset = open_volumes(Path("set"))
    assert [v.counts for v in dataset.volumes] == [dataset.volumes[0].counts] * 3
    assert all(np.array_equal(dataset.read(v, ["image"])[1], LABELS) for v in dataset.volumes)


def test_dicoms_own_labels_are_named_as_not_read():
    label = pydicom.dcmread(write_series("set/a")[0])
    label.Modality = "SEG"
    label.save_as("set/a/outline.dcm")
    with pytest.raises(InputError, match=r"convert.*SEG"):
        open_volumes(Path("set"))
