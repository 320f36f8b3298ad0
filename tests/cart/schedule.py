"""DCMTK as a Modality Worklist."""

from pathlib import Path

from pydicom import Dataset

from tests import dcmtk
from tests.scanner import PATIENT


def write_steps(
    folder, *steps, encoding="ISO_IR 100", declared="ISO_IR 100", task="Breast", **more
):
    """Each step is a modality and a date. Text is in `encoding`, whatever is `declared`."""
    for number, (modality, day) in enumerate(steps):
        entry, step = Dataset(), Dataset()
        step.Modality, step.ScheduledStationAETitle = modality, "X"
        step.ScheduledProcedureStepID, step.ScheduledProcedureStepDescription = "7", task
        step.ScheduledProcedureStepStartDate = f"{day:%Y%m%d}"
        step.ScheduledProcedureStepStartTime = "0930"
        entry.update(PATIENT | {"SpecificCharacterSet": encoding, "RequestedProcedureID": "RP1"})
        entry.update(more)
        entry.ScheduledProcedureStepSequence = [step]
        entry.save_as(path := Path(folder, f"{number}.wl"), implicit_vr=True)
        path.write_bytes(path.read_bytes().replace(encoding.encode(), declared.encode()))


def scheduled(*steps, **options):
    Path("list/PACS").mkdir(parents=True)
    Path("list/PACS/lockfile").touch()
    write_steps("list/PACS", *steps, **options)
    return dcmtk.Server("wlmscpfs", "-s", "-csk", "-dfr", "-dfp", "list")
