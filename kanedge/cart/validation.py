"""Text as people type it, or paste it from a spreadsheet or a letter."""

import re
import unicodedata
from contextlib import suppress
from datetime import date

from kanedge.errors import InputError

# Marks of direction and word breaks, which are pasted unseen and would keep two IDs apart.
_UNSEEN = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_WIDE = re.compile("[\uff01-\uff5e]")  # ASCII, as East Asian keyboards type it
_JOINERS = re.compile("[\u200c\u200d]")  # They are part of Persian and Indic spelling.


def tidied(text: str) -> str:
    """One form for all texts that read the same."""
    text = _WIDE.sub(lambda wide: unicodedata.normalize("NFKC", wide[0]), _UNSEEN.sub("", text))
    return " ".join(unicodedata.normalize("NFC", text).split())


def checked_text(text: str, what: str, most: int = 64) -> str:
    text = tidied(text)
    if not _JOINERS.sub("", text).isprintable() or "\\" in text or len(text) > most:
        raise InputError(f"{what} takes up to {most} printable characters, and no backslash")
    return text


def checked_id(text: str, what: str, most: int = 64) -> str:
    text = checked_text(text, what, most)
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+", text, re.IGNORECASE):
        raise InputError(f"{what} has been rounded by a spreadsheet. Type all of its digits.")
    return text


def checked_name(name: str, what: str) -> str:
    """`Family^Given`, or `Family, Given`."""
    name = checked_text(name, what)
    if name.count("^") > 4 or name.count("=") > 2:
        raise InputError(f"{what} has too many parts: give Family^Given")
    if "^" in name:
        return re.sub(r" ?\^ ?", "^", name)
    return re.sub(" ?[,\u060c\u3001] ?", "^", name, count=1)


def checked_birth_date(text: str) -> str:
    """The year comes first, since 01/02/1970 is two dates."""
    if not (text := tidied(text)):
        return ""
    if match := re.fullmatch(r"([12][0-9]{3})[-/.]?([0-9]{2})[-/.]?([0-9]{2})", text):
        with suppress(ValueError):
            if date(*map(int, match.groups())) <= date.today():
                return "".join(match.groups())
    raise InputError("the birth date must be a past date, as YYYY-MM-DD")


def millimetres(text: str) -> float:
    """From 40, 40,5 mm or 4 cm. Scanners label their depth in centimetres."""
    if not (match := re.fullmatch(r"(\d*[.,]?\d+) ?(mm|cm)?", tidied(text).lower())):
        raise InputError("give a length such as 40 mm or 4 cm")
    return float(match[1].replace(",", ".")) * (10 if match[2] == "cm" else 1)
