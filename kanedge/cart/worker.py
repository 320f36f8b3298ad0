"""A job that goes on for as long as the cart does, whatever the disk does."""

import logging
import threading
from collections.abc import Callable

from kanedge.io.queue import DISK_FAULTS


class Worker:
    """Calls `step` until it says that nothing is left, and again when woken or a second later."""

    def __init__(self, step: Callable[[], bool]) -> None:
        self._step, self._woken, self._stopping = step, threading.Event(), False
        self.fault: str | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _work(self) -> None:
        while not self._stopping:
            self._woken.clear()
            try:
                more, self.fault = self._step(), None
            except Exception as error:  # Another library's text might quote a patient.
                fault = str(error) if isinstance(error, DISK_FAULTS) else type(error).__name__
                if fault != self.fault:
                    logging.getLogger("kanedge.cart").error("trying again after: %s", fault)
                more, self.fault = False, fault
            if not more and not self._stopping:
                self._woken.wait(1)

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()
