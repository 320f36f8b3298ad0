"""Keeps our dependencies from phoning home."""

import os
import sys


def turn_off_telemetry() -> None:
    """Must run before onnxruntime, OpenVINO, NNCF or Hugging Face's client is imported."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    # Older releases ignore that variable, but OpenVINO and NNCF use a stub if the import fails.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
