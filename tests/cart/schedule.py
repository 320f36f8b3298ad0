"""DCMTK as a Modality Worklist."""

from pathlib import Path

from pydicom import Dataset

from tests import dcmtk
from tests.scanner import PATIENT


def write_steps(folder, *steps, declared="ISO_IR 100", **more):
    """Each step is a modality and a date. Names are in Latin-1, whatever is `declared`."""
    for number, (modality, day) in enumerate(steps):
        entry, step = Dataset(), Dataset()
        step.Modality, step.ScheduledStationAETitle = modality, "X"
        step.ScheduledProcedureStepID, step.ScheduledProcedureStepDescription = "7", "Breast"
        step.ScheduledProcedureStepStartDate = f"{day:%Y%m%d}"
        step.ScheduledProcedureStepStartTime = "0930"
        entry.update(
            PATIENT | {"SpecificCharacterSet": "ISO_IR 100", "RequestedProcedureID": "RP1"}
        )
        entry.update(more)
        entry.ScheduledProcedureStepSequence = [step]
        entry.save_as(path := Path(folder, f"{number}.wl"), implicit_vr=True)
        path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", declared.encode()))


def scheduled(*steps, **options):
    Path("list/PACS").mkdir(parents=True)
    Path("list/PACS/lockfile").touch()
    write_steps("list/PACS", *steps, **options)
    return dcmtk.Server("wlmscpfs", "-s", "-csk", "-dfr", "-dfp", "list")
