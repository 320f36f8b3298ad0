import pytest
from pydicom import Dataset

from kanedge.io.dicom.tags import anatomy

OTHERS = """US NECK|US TESTES|US ABD COMPLETE|US GALLBLADDER|US OVARY|US UTERUS|US SHOULDER|US MSK
US PAROTID|US TRANSVAGINAL|ECHO|US LEG VEINS DVT|US PARATHYROID|US THYROID|US_OB2|US^RUQ|US AXILLA
Écho thyroïde|Sono Schilddrüse|Ecografía de riñón|ECOCARDIOGRAMA|Internal mammary artery|TTE
US BREAST AND THYROID|US TONGUE|Kilpirauhanen|УЗИ щитовидной железы|甲状腺|USTHY01|US SOFT TISSUE"""
BREASTS = """ECHO MAMMAIRE|ECOGRAFIA MAMARIA|US BREAST AND AXILLA|Écho des seins|Mammasonographie
Ecografía de mama|Echo borst|US BRST LT|USBREASTBIL|Sono Brust|ECO SENO|ECHOGRAPHIE|SMALL PARTS
Hand-held US|TEST|LT 10:00 3CM FN|US GUIDED BIOPSY|Color Doppler|УЗИ молочных желез"""


def judged(study, series="", own_words=()):
    header = Dataset()
    header.Modality, header.StudyDescription, header.SeriesDescription = "US", study, series
    return anatomy(header, own_words) == "other"


@pytest.mark.parametrize(("texts", "other"), [(OTHERS, True), (BREASTS, False)])
def test_common_descriptions(texts, other):
    assert not [t for t in texts.replace("\n", "|").split("|") if judged(t) is not other]


def test_another_organ_counts_wherever_it_is_named():
    assert judged("ECHO MAMMAIRE", "NECK") and judged("US NECK", "BREAST")
    assert not any(judged("ECHO MAMMAIRE", s) for s in ("ECHO", "ARM RAISED", "AXILLARY TAIL"))


def test_a_clinics_own_word_names_a_breast_and_hides_no_other_organ():
    assert judged("UÄ rinta YA1") and not judged("UÄ rinta YA1", own_words=["ya1"])
    assert judged("UÄ rinta YA1", "THYROID", ["ya1"]) and judged("UÄ YA2", own_words=["ya1"])


def test_a_breast_preset_does_not_vouch_for_an_exam_of_an_unknown_name():
    assert judged("Kilpirauhanen", "Breast") and judged("US SOFT TISSUE", "Breast")
    assert not judged("US SMALL PARTS", "Breast") and not judged("UÄ rinta", "Breast", ["rinta"])
    header = Dataset()
    header.Modality, header.RequestedProcedureDescription = "US", "Recall"
    header.StudyDescription = header.ProtocolName = "Breast"
    assert anatomy(header) == "breast"


@pytest.mark.parametrize(
    "series", ["Tarczyca", "Щитовидная железа", "甲状腺", "頸部", "LT AXILLA", "Lymph node"]
)
def test_a_picture_of_something_else_in_a_breast_study_is_other_anatomy(series):
    assert judged("US BREAST AND AXILLA", series)
