"""The same bundle on other processors, under qemu-user."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import kanedge
from tests.samples import leaf_photo, need, save

CHECKOUT = Path(kanedge.__file__).parents[1]


def emulated_python(processor):
    if processor.startswith(("cortex", "neoverse")):
        root = need(os.environ.get("KANEDGE_ARM_ROOT"), "KANEDGE_ARM_ROOT, from .ci/arm-python")
        qemu = need(shutil.which("qemu-aarch64"), "qemu-user")
        settings = {"PYTHONPATH": f"{CHECKOUT}:{root}/site", "PYTHONHOME": f"{root}/usr"}
        return [qemu, "-cpu", processor, "-L", root, f"{root}/usr/bin/python3"], settings
    if platform.machine() != "x86_64":
        pytest.skip("this machine's Python is not an x86 one")
    if processor == "Nehalem" and os.environ.get("OPENBLAS_CORETYPE"):
        pytest.skip("OPENBLAS_CORETYPE forces NumPy to use instructions that this processor lacks")
    return [need(shutil.which("qemu-x86_64"), "qemu-user"), "-cpu", processor, sys.executable], {}


@pytest.mark.parametrize(
    ("processor", "backend"),
    [
        ("Haswell", "onnxruntime"),  # AVX2 without VNNI, where 8-bit weights would saturate
        ("Haswell", "openvino"),
        ("Nehalem", "onnxruntime"),  # no AVX
        ("cortex-a53", "onnxruntime"),  # no dot product instructions
        ("cortex-a76", "onnxruntime"),
    ],
)
def test_masks_and_severity_agree(leaf, tmp_path, processor, backend):
    python, settings = emulated_python(processor)
    rgb = leaf_photo()[0]
    arguments = ["run", "leaf", save(tmp_path / "a.png", rgb), "--json", "--out", tmp_path / "out"]
    done = subprocess.run(
        [*python, "-m", "kanedge", *arguments, "--backend", backend, "--threads", "1"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    line, native = json.loads(done.stdout), leaf.predict(rgb)
    assert line["severity_pct"] == pytest.approx(native.severity_pct, abs=0.1)
    assert np.mean(np.asarray(Image.open(line["mask"])) == native.mask) > 0.999
