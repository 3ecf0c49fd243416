"""Side-by-side timings against peers. Run them with `python -m benchmarks [NAME ...]`."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it once, on import
