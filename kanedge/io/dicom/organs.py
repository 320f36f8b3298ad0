"""Which organ a scanner's free text names. In a list, * stands for any letters."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

Anatomy = Literal["breast", "other", "unnamed"]


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(r"\b(" + "|".join(words.replace("*", r"\w*").split()) + r")\b")


_BREAST = _any_of(
    "BRST* BRUST BRUSTE BRUSTDRUSE* BRUSTSONO* BRUSTULTRA* BORST BORSTEN MAMA MAMAS MAMAIRE* "
    "MAMARI* ECOMAM* SEIN SEINS SENO SENI SENOLOG* PIERSI ABUS ABVS BIRADS МОЛОЧН*"
)
_BREAST_WITHIN = re.compile(r"BREAST|MAMM(?!ARY (ART|VEIN))|乳腺|乳房")
_ORGANS = _any_of(
    # Head and neck
    "BRAIN CEREBR* *CRANIAL TCD EYE EYES OCULAR OPHTHALM* ORBIT* NECK COU CUELLO COLLO HALS* "
    "CERVI* *THYRO* THYR THY *TIROID* SCHILD* PAROTI* SALIVA* SUBMAND* LARYN* TONGUE "
    "TARCZYC* SZYI SZYJA ЩИТОВИД* ШЕИ ШЕЯ СЛЮНН* "
    # Chest and vessels
    "CHEST THORA* TORA* LUNG* PLEURA* PULMON* DIAPHRAG* HEART *CARDI* *KARDI* HERZ* COEUR "
    "CORAZON TEE TTE AORT* AAA CAROTI* KAROTI* *VASCULAR VASC VEIN* VENOUS VENOS* VENEN* ARTER* "
    "DVT IVC IVUS FEMORAL POPLIT* SAPHEN* JUGULAR VARICO* SERCA СЕРДЦ* СОСУД* "
    # Abdomen
    "ABD ABDO* ADDOM* *BAUCH* RUQ LUQ RLQ LLQ EFAST LIVER HEPAT* FOIE HIGADO FEGATO LEBER GALL* "
    "GB BILIA* PANCREA* PANKREA* SPLEEN SPLENIC KIDNEY* *RENAL* REIN REINS RINON* NIERE* KUB "
    "*BLADDER URINARY URETER* UROLOG* RETROPERI* APPENDI* BOWEL PYLOR* GASTR* ASCITES HERNIA* "
    "*BUIK BRZU* WATROB* NEREK БРЮШН* ПЕЧЕН* ПОЧЕК ПОЧК* "
    # Pelvis and pregnancy
    "PELV* OVAR* OVAIRE* ADNEX* UTER* ENDOMETR* FOLLIC* *HYSTERO* *VAGINAL* TVS TVUS *RECTAL "
    "TRUS ENDOCAV* ENDORECT* ENDOVAG* GYN* GINECO* OB OBGYN OBSTET* OSTETR* PREGNAN* GROSSESSE "
    "EMBARAZO TRIMEST* FETAL FETUS FOET* NUCHAL PLACENT* UMBILIC* NEONAT* PROSTAT* SCROT* "
    "ESCROT* TESTES TESTIS TESTIC* HODEN* PENIS PENILE GROIN INGUIN* JADER MOSZN* МОШОНК* "
    # Limbs
    "MSK MUSCULO* SHOULDER* ROTATOR EPAULE* HOMBRO SCHULTER* ELBOW* FOREARM* WRIST* CARPAL "
    "THUMB* HIP HIPS THIGH* KNEE* GENOU* RODILLA KNIE* LEG LEGS CALF ANKLE* ACHILLES FOOT FEET "
    "TOE TOES TENDON* JOINT* NERVE* EXTREM* LIMB LIMBS SPINE SPINAL"
)
_ORGANS_WITHIN = re.compile(
    "甲状|[颈頸頚肝胆肾腎]|腹部|心[脏臓]|子[宫宮]|卵[巢巣]|前[列立]腺|睾丸|精巣|膀胱|胎[儿児]"
)
# They are part of a breast exam, but a text that names only them is of a picture of them.
_BESIDE_BREAST = _any_of("AXILLA AXILLAE AXILA AISSELLE ASCELLA OKSEL LYMPH LYMPHKNOTEN NODE NODES")
_NO_ORGAN = _any_of(
    "US USG UZI ULTRASO* ULTRASCHALL SONO SONOGRA* ECHOGRA* ECOGRA* SMALL PART PARTS HAND.?HELD "
    "LEFT RIGHT LT RT BILAT* CM MM FN MHZ MODE COLOR COLOUR DOPPLER LINEAR CINE LOOP CLIP STILL "
    "LIVE FRAME IMAGE* SCAN SERIES STUDY EXAM EXAMINATION GUIDED BIOPSY LESION* LIMITED COMPLETE "
    "GENERAL DEFAULT UNKNOWN UNNAMED NONE TEST DEMO PHANTOM KANEDGE AND OF [A-Z]"
)
"""Words that tell no more of the organ than an empty tag does."""


def _plain(text: str) -> str:
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return re.sub(r"[\W\d_]+", " ", "".join(letters).upper())


def names_breast(text: str, own_words: Iterable[str] = ()) -> bool:
    """`own_words` may be codes, so they count anywhere in the text, digits included."""
    if any(word.strip().casefold() in text.casefold() for word in own_words if word.strip()):
        return True
    return bool(_BREAST.search(plain := _plain(text)) or _BREAST_WITHIN.search(plain))


def _names_other(text: str, own_words: Iterable[str]) -> bool:
    if _ORGANS.search(plain := _plain(text)) or _ORGANS_WITHIN.search(plain):
        return True
    return bool(_BESIDE_BREAST.search(plain)) and not names_breast(text, own_words)


def named_anatomy(
    texts: Sequence[str], own_words: Sequence[str] = (), remarks: Sequence[str] = ()
) -> Anatomy:
    """Another organ in any text decides. With no organ named, an unknown word may be one.

    `remarks` are free comments, which count only where they name another organ.
    """
    if any(_names_other(text, own_words) for text in (*texts, *remarks)):
        return "other"
    if any(names_breast(text, own_words) for text in texts):
        return "breast"
    return "other" if any(_NO_ORGAN.sub("", _plain(text)).strip() for text in texts) else "unnamed"
