"""Where in the body a result lies."""

from dataclasses import dataclass

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

_SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_BODY = Code("123037004", "SCT", "Body structure")


@dataclass(frozen=True)
class Site:
    side: str = ""
    """L, R, or empty where it is not known."""
    breast: bool = False
    """False where the organ is another, or is not known."""

    @property
    def _organ(self) -> Code:
        return codes.SCT.Breast if self.breast else _BODY

    @property
    def words(self) -> str:
        organ = "breast" if self.breast else "side"
        return f"{_SIDES[self.side].meaning} {organ}" if self.side else ""

    def region(self) -> hd.sr.CodedConcept:
        """An item of an Anatomic Region Sequence."""
        region = hd.sr.CodedConcept.from_code(self._organ)
        if self.side:
            region.AnatomicRegionModifierSequence = [
                hd.sr.CodedConcept.from_code(_SIDES[self.side])
            ]
        return region

    def finding_sites(self) -> list[hd.sr.FindingSite] | None:
        known = self.side or self.breast
        return [hd.sr.FindingSite(self._organ, _SIDES.get(self.side))] if known else None
