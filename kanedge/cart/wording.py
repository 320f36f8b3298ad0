"""What the page, the capture and the report all say of a result, in the same words."""

from kanedge.tasks.prompted.examination import CHECK, CUT_OFF, OTHER_ANATOMY, UNFAMILIAR

ORIGINS = {
    "operator": "Drawn by the operator",
    "followed": "Followed from an earlier frame",
    "openigtlink": "Received over OpenIGTLink",
    "finder": "Proposed automatically",
}
DATUMS = {"probe": "the probe", "region": "scan top", "top": "image top"}
_MARKS = {
    OTHER_ANATOMY: "May be other anatomy: the model knows only breast lesions",
    UNFAMILIAR: "The scan is unlike the model's training data",
    CUT_OFF: "A lesion reaches the scan's edge, and may be larger",
    CHECK: "The outline is uncertain: check it",
}


def caution(mark: str) -> str:
    return _MARKS.get(mark, f"The image is {mark}")
