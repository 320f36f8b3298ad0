"""A PACS and a worklist inside this process, on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydicom import Dataset
from pynetdicom import evt
from pynetdicom.sop_class import ModalityWorklistInformationFind  # type: ignore[attr-defined]

from kanedge.cart.outgoing import SOP_CLASSES
from kanedge.cart.patients import Patient
from kanedge.cart.peers import application
from kanedge.files import write_whole

_SCHEDULE = (("Drawn^Ada", "DEMO-1", "0900"), ("Sketched^Bea", "DEMO-2", "0930"))
_PENDING = 0xFF00


def _step(name: str, id: str, time: str) -> Dataset:
    entry, step = Patient(name, id, sex="F").attributes(), Dataset()
    entry.RequestedProcedureDescription = "Breast ultrasound"
    step.ScheduledProcedureStepStartTime = time
    entry.ScheduledProcedureStepSequence = [step]
    return entry


@contextmanager
def embedded_clinic(folder: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yields its AE@HOST:PORT, and the files that it has stored in `folder` so far."""
    stored: list[Path] = []
    steps = [(_PENDING, _step(*entry)) for entry in _SCHEDULE]

    def store(event: evt.Event) -> int:
        path = folder / f"{len(stored) + 1}-{event.dataset.Modality}.dcm"
        write_whole(path, event.encoded_dataset())
        stored.append(path)
        return 0

    entity = application("DEMO")
    for service in (*SOP_CLASSES, ModalityWorklistInformationFind):
        entity.add_supported_context(service)
    handlers = [(evt.EVT_C_STORE, store), (evt.EVT_C_FIND, lambda _: iter(steps))]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)  # type: ignore[arg-type]
    assert server is not None
    try:
        yield f"DEMO@127.0.0.1:{server.server_address[1]}", stored
    finally:
        entity.shutdown()
