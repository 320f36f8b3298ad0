import pytest
from pydicom import dcmread

from kanedge.cart.patients import Patient
from kanedge.cart.stills import ultrasound_image
from kanedge.cart.validation import millimetres
from kanedge.errors import InputError
from tests.scanner import drawn_scan, written

LONG = "Константинопольская^Александра^Владимировна"


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Mu\u0308ller,\u00a0Agne\u0300s\r\n", "M\u00fcller^Agn\u00e8s"),
        ("\u200eDoe ^ Ann\u200b", "Doe^Ann"),
        ("山田\uff0c花子", "山田^花子"),
        ("نیک\u200cبخت\u060c مریم", "نیک\u200cبخت^مریم"),
        (LONG, LONG),
    ],
)
def test_a_name_is_filed_as_it_reads(typed, name):
    filed = ultrasound_image(drawn_scan()[0], (), Patient.typed(typed, "1"))
    assert dcmread(written(filed, "a.dcm")).PatientName == name


@pytest.mark.parametrize(
    "typed", ["00471\t", "\ufeff00471", "\u202d00471\u202c", "\uff10\uff10471"]
)
def test_a_pasted_id_is_the_one_that_the_pacs_knows(typed):
    patient = Patient.typed("A", typed, "1970/02/01", accession=typed)
    assert (patient.id, patient.accession, patient.birth_date) == ("00471", "00471", "19700201")


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        (("", "1"), "needs a name"),
        (("A", " \u200b"), "needs a name"),
        (("A\\B", "1"), "backslash"),
        (("A", "1" * 65), "up to 64"),
        (("A", "4,71902E+11"), "spreadsheet"),
        (("A", "1", "1970-02-30"), "birth date"),
        (("A", "1", "01/02/1970"), "birth date"),
        (("A", "1", "", "x"), "sex"),
    ],
)
def test_a_typed_patient_is_checked(typed, cause):
    with pytest.raises(InputError, match=cause):
        Patient.typed(*typed)


@pytest.mark.parametrize("typed", ["45", " 45,0 ", "45mm", "4.5 CM", "4,5\u00a0cm", "\uff145"])
def test_a_length_is_read_with_its_unit(typed):
    assert millimetres(typed) == 45


@pytest.mark.parametrize("typed", ["", "4 5", "2 in", "0x2d", "-45", "4,5,0"])
def test_what_is_no_length_is_refused(typed):
    with pytest.raises(InputError, match="40 mm or 4 cm"):
        millimetres(typed)
