"""Model directories and their inference with ONNX Runtime, for penetration and for depth."""
