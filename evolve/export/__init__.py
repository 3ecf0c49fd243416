"""A net as an ONNX file, and that file in ONNX Runtime."""
