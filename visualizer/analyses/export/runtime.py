"""ONNX Runtime, with its telemetry off. By default it reports usage, and stores a device id."""

import os

# It reads this as it is imported, and may read it again, so the variable stays.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows has a second way to report.

__all__ = ["onnxruntime"]
