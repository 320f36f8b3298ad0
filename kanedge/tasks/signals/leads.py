"""Choosing one of a recording's leads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kanedge.errors import InputError
from kanedge.io.text_files import folded

_UNIT = re.compile(r"[(\[].*[)\]]|[\W_][mu\u03bc]v$")
_FILLER = re.compile(r"^(?:(?:ecg|ekg|lead)[\W_]*)+(?=.)")
_ECG = re.compile(r"(?<![a-z])e[ck]g(?![a-z])")


def _bare(name: str) -> str:
    """`ECG II`, `Lead II (mV)` and `ii` are one lead."""
    return _FILLER.sub("", _UNIT.sub("", folded(name)).strip())


def _matches(wanted: str, names: Sequence[str]) -> list[int]:
    for form in (folded, _bare):
        if found := [at for at, name in enumerate(names) if name and form(name) == form(wanted)]:
            return found
    return [int(wanted) - 1] if wanted.isdecimal() and 0 < int(wanted) <= len(names) else []


@dataclass(frozen=True)
class LeadChoice:
    given: str | None = None
    """By the user: a name, or a number from 1."""
    learned: str | None = None
    """The one that the model was trained on."""

    def among(self, names: Sequence[str]) -> int:
        """`names` are empty where the file gives none."""
        if not names:
            raise InputError("it holds no signal")
        # A lone lead with no name may be the one that was named, but it cannot be the second.
        if len(names) == 1 and not (self.given and (names[0] or self.given.isdecimal())):
            return 0
        wanted = (self.given or self.learned or "").strip()
        found = _matches(wanted, names) if wanted else []
        if not found and not self.given:
            found = [at for at, name in enumerate(names) if _ECG.search(folded(name))]
        if len(found) == 1:
            return found[0]
        listed = ", ".join(f"{at} {name[:20]}".strip() for at, name in enumerate(names[:32], 1))
        cause = f"no single lead is called {wanted}" if wanted else f"it has {len(names)} leads"
        raise InputError(f"{cause}. Give --lead with the name or number of one: {listed}")
