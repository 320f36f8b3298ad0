"""`kanedge run` for a prompted model: the same boxes on each frame, or the detector's."""

from kanedge.cart.detector import Detector
from kanedge.errors import Failure, InputError
from kanedge.io.frames import Frame
from kanedge.io.sources import Sources
from kanedge.tasks.images.result import Result
from kanedge.tasks.images.run import run_frames
from kanedge.tasks.interface import Failures, RunRequest
from kanedge.tasks.prompted.prompting import outline, propose
from kanedge.tasks.prompted.prompts import prompts
from kanedge.tasks.prompted.readings import Readings

_ANY_SIZE = (2**30, 2**30)


def run(request: RunRequest) -> Failures:
    sources, boxes, clicks = Sources(request.sources), request.boxes, request.clicks
    if request.auto_box and (boxes or clicks):
        raise InputError("--auto-box goes with neither --box nor a click")
    if not request.auto_box and not boxes:
        raise InputError(
            "this model needs a box around the lesion: give --box X0,Y0,X1,Y1, or --auto-box"
        )
    if boxes:
        prompts(_ANY_SIZE, boxes, clicks)
    model = request.load(sources.brief)
    detector = Detector(request.threads, backend=request.backend) if request.auto_box else None

    def screened(frame: Frame | Failure) -> Frame | Failure:
        """A frame that the boxes miss fails by itself, and the others go on."""
        if boxes and isinstance(frame, Frame):
            try:
                prompts(frame.photo.size, boxes, clicks)
            except InputError as error:
                return Failure(frame.source, str(error))
        return frame

    def predict(frame: Frame) -> Result:
        if detector:
            return propose(model, detector, frame.photo, frame.regions, frame.other_anatomy)
        return outline(model, frame.photo, boxes, clicks, frame.regions)

    layout = Readings("finder" if detector else "operator")
    return run_frames(request, sources, model, predict, layout, screened)
