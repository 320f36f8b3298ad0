import gzip
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest

from kanedge import InputError
from kanedge.io.volumes.modalities import SEQUENCES
from kanedge.io.volumes.nifti import packed, read_nifti
from tests.volumes import NEW_NAMES, OLD_NAMES, banded, heads, save, turned, write_decathlon

EYE = np.eye(4)
HEAD, _ = next(heads(1))
FOUR, _ = next(heads(1, modalities=4))


def rewritten(path, **fields):
    content = save(path, HEAD).read_bytes()
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[348:])
    return path


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize(("order", "stored"), [("<", "i2"), (">", "u1"), (">", "f8")])
def test_files_read_as_nibabel_reads_them(kind, order, stored):
    header = kind.header_class(endianness=order)
    header.set_data_dtype(stored)
    header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"a remark"))
    nibabel.save(kind(*turned(HEAD * 0.37 - 5, np.diag([1, 2, 3, 1]), "ASL"), header), "a.nii.gz")
    image, scan = nibabel.load("a.nii.gz"), read_nifti(Path("a.nii.gz"))
    assert np.allclose(scan.channels[0], image.get_fdata(), atol=1e-3)
    assert np.array_equal(scan.grid.affine, image.affine)


def test_a_file_whose_name_misstates_its_packing_is_read():
    Path("b.nii.gz").write_bytes(save(Path("a.nii"), HEAD).read_bytes())
    assert np.array_equal(read_nifti(Path("b.nii.gz")).channels[0], HEAD)


@pytest.mark.parametrize(("qform", "sform"), [(1, 0), (0, 4), (1, 2), (0, 0)])
def test_the_mask_keeps_the_placing_and_none_of_the_text(qform, sform):
    voxels, affine = turned(HEAD, np.diag([0.9, 1, 2, 1]), "LAS")
    image = nibabel.Nifti1Image(voxels, affine)
    image.set_qform(affine, qform)
    image.set_sform(affine + np.eye(4, k=3) * 7, sform)
    image.header.set_xyzt_units("mm", "sec")
    image.header["descrip"] = image.header["aux_file"] = b"Jane Doe"
    nibabel.save(image, "a.nii")
    result = banded(label_values=(0, 2, 300)).predict("a.nii")
    content = gzip.decompress(packed(result.to_nifti()))
    mask, image = nibabel.Nifti1Image.from_bytes(content), nibabel.load("a.nii")
    assert b"Jane" not in content and mask.header.get_xyzt_units() == ("mm", "sec")
    assert np.array_equal(mask.dataobj, np.array([0, 2, 300])[result.mask]) and result.mask.any()
    assert (mask.header["qform_code"], mask.header["sform_code"]) == (qform, sform)
    for form in ("get_qform", "get_sform", "get_best_affine"):
        assert np.array_equal(getattr(mask.header, form)(), getattr(image.header, form)())
    assert any("no orientation" in note for note in result.notes) == (not qform and not sform)


@pytest.mark.parametrize(("units", "side"), [("mm", 1), ("meter", 1e-3), ("micron", 1e3)])
def test_millilitres_follow_the_headers_unit(units, side):
    result = banded().predict(save(Path("a.nii"), HEAD, np.diag([side] * 3 + [1]), units))
    assert result.voxels == banded().predict(HEAD, EYE).voxels
    assert result.volumes_ml["rim"] == pytest.approx((result.mask == 1).sum() / 1000)


def test_a_placed_scan_that_names_no_unit_is_in_millimetres_and_cannot_be_in_metres():
    result = banded().predict(save(Path("a.nii"), HEAD, np.diag([1, 1, 2, 1]), "unknown"))
    assert result.volumes_ml["rim"] == pytest.approx((result.mask == 1).sum() * 2 / 1000)
    with pytest.raises(InputError, match="unit"):
        banded().predict(save(Path("b.nii"), HEAD, np.diag([1e-3] * 3 + [1]), "unknown"))


@pytest.mark.parametrize("fields", [{"xyzt_units": 8}, {"pixdim": [1, 1, 1, 3, 1, 1, 1, 1]}])
def test_a_header_with_no_sure_scale_gives_no_millilitres(fields):
    result = banded().predict(rewritten(Path("a.nii"), **fields))
    assert result.volumes_ml is None and result.voxels["rim"] and "millilitres" in result.notes[0]


@pytest.mark.parametrize(("qform", "sform"), [(1, 1), (-1, -1), (1, -1), (-1, 1)])
def test_a_qform_that_mirrors_the_sform_is_noted(qform, sform):
    image = nibabel.Nifti1Image(HEAD, None)
    image.set_qform(np.diag([qform, 1, 1, 1]), 1)
    image.set_sform(np.diag([sform, 1, 1, 1]), 2)
    assert any("mirror" in note for note in banded().predict(image).notes) == (qform != sform)


def cut(path, keep):
    path.write_bytes(save(path, HEAD).read_bytes()[:keep])


def with_a_wrong_checksum(path):
    content = gzip.compress(save(path, HEAD).read_bytes(), 0)
    path.write_bytes(content[:900] + bytes([content[900] ^ 1]) + content[901:])


BROKEN = {
    "the file is empty": lambda path: cut(path, 0),
    "not a NIfTI": lambda path: path.write_text("text" * 200),
    "truncated: it holds": lambda path: cut(path, 2000),
    "truncated or damaged": lambda path: path.write_bytes(gzip.compress(HEAD.tobytes())[:30]),
    "CRC": with_a_wrong_checksum,
    "No such file": lambda path: None,
    "16x24, which is not a 3D": lambda path: save(path, HEAD[..., 8]),
    "16x24x1, which is not a 3D": lambda path: save(path, HEAD[..., 8:9]),
    "three axes": lambda path: save(path, FOUR.reshape(16, 24, 16, 2, 2)),
    "NaN or infinite": lambda path: save(path, np.where(HEAD > 0, HEAD, np.nan)),
    "past the limit": lambda path: rewritten(path, dim=[3, 30000, 30000, 30000, 1, 1, 1, 1]),
    "of 1,024,000,000 bytes": lambda path: rewritten(path, dim=[3, 800, 800, 800, 1, 1, 1, 1]),
    "damaged": lambda path: rewritten(path, datatype=77),
    "header is damaged": lambda path: rewritten(path, vox_offset=1e12),
    "no volume": lambda path: rewritten(path, srow_x=0),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named_with_its_cause_and_costs_no_memory(cause):
    BROKEN[cause](Path("bad.nii"))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=f"^bad.nii: .*{cause}"):
            banded().predict("bad.nii")
        assert tracemalloc.get_traced_memory()[1] < 1e8
    finally:
        tracemalloc.stop()


def case(endings):
    return [save(Path(f"c/p{e}.nii.gz"), FOUR[..., i]) for i, e in enumerate(endings)]


@pytest.mark.parametrize("endings", [NEW_NAMES, OLD_NAMES, ("_0000", "_0001", "_0002", "_0003")])
def test_a_cases_files_are_ordered_by_name_however_they_are_given(endings):
    model, paths = banded(modalities=SEQUENCES), case(endings)
    save(paths[2], *turned(FOUR[..., 2], EYE, "PIL"))
    save(Path("c/p_seg.nii.gz"), HEAD)
    for given in ("c", paths[::-1], list(Path("c").iterdir())):
        assert np.array_equal(np.stack(model.predict(given).scan.channels, 3), FOUR)


def test_a_model_takes_only_its_own_modalities_from_a_case():
    save(case(NEW_NAMES)[1], HEAD[::2])  # Not theirs, so its grid does not matter.
    for wanted, index in ((("flair",), [3]), (("t2", "t1"), [2, 0])):
        scan = banded(modalities=wanted).predict("c").scan
        assert np.array_equal(np.stack(scan.channels, 3), FOUR[..., index])


def test_a_lone_modality_of_another_name_is_noted():
    path = save(Path("imagesTs/a.nii"), HEAD)
    Path("dataset.json").write_text('{"modality": {"0": "PET"}}')
    assert "called pet" in banded(modalities=("ct",)).predict(path).notes[0]
    assert not banded(modalities=("pet",)).predict(path).notes + banded().predict(path).notes


def test_dataset_json_orders_the_channels_of_a_4d_file():
    path = write_decathlon(Path("d")) / "imagesTr/case_000.nii.gz"
    result = banded(modalities=("t1", "flair")).predict(path)
    assert np.array_equal(result.scan.channels[0], nibabel.load(path).dataobj[..., 1])
    assert not result.notes
    assert (
        "read as t1, flair"
        in banded(modalities=("t1", "flair")).predict(path.rename("a.nii.gz")).notes[0]
    )


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "missing modality t1ce"),
        (lambda path: save(path, HEAD[1:]), "p-t1c.nii.gz is not on the grid .* 15x24x16"),
        (lambda path: save(path, HEAD, EYE + np.eye(4, k=3)), "t1c.nii.gz is not on the grid"),
        (lambda path: save(path, HEAD, np.diag([-1, 1, 1, 1])), "t1c.nii.gz is not on the grid"),
        (lambda path: save(path, HEAD * 0), "modality 2 of 4 is blank"),
        (lambda path: save(path.with_name("p_t1ce.nii"), HEAD), "same modality"),
    ],
)
def test_a_case_that_does_not_hold_together_is_refused(spoil, cause):
    spoil(case(NEW_NAMES)[1])
    with pytest.raises(InputError, match=cause):
        banded(modalities=SEQUENCES).predict("c")
