import subprocess
import sys

HEAVY = [
    "torch",
    "onnx",
    "onnxruntime",
    "openvino",
    "matplotlib",
    "scipy",
    "numpy",
    "cv2",
    "pydantic",
]


def test_help_imports_nothing_heavy():
    hide = f"import sys; sys.modules.update(dict.fromkeys({HEAVY}))"
    command = [sys.executable, "-c", f"{hide}; from kanedge.cli import main; main()", "--help"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "export" in done.stdout
