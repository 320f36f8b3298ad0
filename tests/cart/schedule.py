"""DCMTK as a Modality Worklist."""

from pathlib import Path

from pydicom import Dataset

from tests import dcmtk
from tests.scanner import PATIENT


def scheduled(*steps):
    """Each step is a modality and a date."""
    Path("list/PACS").mkdir(parents=True)
    Path("list/PACS/lockfile").touch()
    for number, (modality, day) in enumerate(steps):
        entry, step = Dataset(), Dataset()
        step.Modality, step.ScheduledStationAETitle = modality, "X"
        step.ScheduledProcedureStepID, step.ScheduledProcedureStepDescription = "7", "Breast"
        step.ScheduledProcedureStepStartDate = f"{day:%Y%m%d}"
        step.ScheduledProcedureStepStartTime = "0930"
        entry.update(
            PATIENT | {"SpecificCharacterSet": "ISO_IR 100", "RequestedProcedureID": "RP1"}
        )
        entry.ScheduledProcedureStepSequence = [step]
        entry.save_as(f"list/PACS/{number}.wl", implicit_vr=True)
    return dcmtk.Server("wlmscpfs", "-s", "-csk", "-dfr", "-dfp", "list")
