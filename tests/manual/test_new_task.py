"""The fifth task of docs/architecture.md, added to a copy of the package just as the page says."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.manual.examples import CHECKOUT

SESSION = """
import contextlib
import numpy as np
import kanedge
from kanedge.cli import main

for command in (
    "train frames --model hot-spots --epochs 25 --learning-rate 0.02 --out hot.safetensors",
    "export hot.safetensors --int8 --data frames --out bundle",
    "eval bundle frames",
):
    with contextlib.suppress(SystemExit):
        main(command.split())
np.save("found.npy", kanedge.load("bundle", brief=True).predict(np.load("unseen.npy")))
"""


def hot_spot(rng):
    mask = np.zeros((24, 32), bool)
    y, x = rng.integers(0, (16, 24))
    mask[y : y + 8, x : x + 8] = True
    return rng.normal(22 + 30 * mask, 2), mask


def test_a_task_in_one_folder_and_one_line_trains_exports_and_predicts():
    shutil.copytree(CHECKOUT / "kanedge", "kanedge", ignore=shutil.ignore_patterns("bundle"))
    page = (CHECKOUT / "docs/architecture.md").read_text()
    (registry, line), *files = re.findall(r"^```py\n# (\S+)\n(.*?)^```", page, re.M | re.S)
    text = Path(registry).read_text()
    Path(registry).write_text(text.replace("TASKS = {\n", f"TASKS = {{\n{line}"))
    (folder,) = {Path(name).parent for name, _ in files}
    folder.mkdir()
    for name, code in [(folder / "__init__.py", ""), *files]:
        Path(name).write_text(code)
    rng = np.random.default_rng(0)
    Path("frames").mkdir()
    for index in range(16):
        celsius, mask = hot_spot(rng)
        np.savez(f"frames/{index}.npz", celsius=celsius, mask=mask)
    celsius, mask = hot_spot(rng)
    np.save("unseen.npy", celsius)

    environment = os.environ | {"PYTHONPATH": str(Path.cwd())}
    done = subprocess.run(
        [sys.executable, "-c", SESSION], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    manifest = json.loads(Path("bundle/manifest.json").read_text())
    assert (manifest["precision"], manifest["spec"]["takes"]) == ("int8", "thermal")
    found = np.load("found.npy") == 1
    assert (found & mask).sum() / (found | mask).sum() > 0.9
    assert "kanedge.tasks.thermal lacks that module" in done.stderr
