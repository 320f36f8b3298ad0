"""What the benchmarks share. Importing it also lets them use the tests' servers and samples."""

import sys
from pathlib import Path

sys.path.insert(1, str(Path(__file__).resolve().parents[2]))

from harness.processes import KANEDGE, peak_mb, python, run
from tests.samples import write_scans, write_set

__all__ = ["KANEDGE", "peak_mb", "python", "run", "write_scans", "write_set"]
