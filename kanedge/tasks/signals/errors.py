"""Why a window cannot be scored."""

from kanedge.errors import InputError


class WindowError(InputError):
    kind = "unreadable"
    """What may be told off the terminal. The message may quote a patient's file."""


class FlatSignal(WindowError):
    kind = "flat"


class MissingSamples(WindowError):
    kind = "missing samples"


class NoBeat(WindowError):
    kind = "no beat"
