from collections.abc import Sequence
from pathlib import Path

from kanedge.training.course import Course, Design


def course(design: Design, folders: Sequence[Path], seed: int) -> Course:
    raise NotImplementedError
