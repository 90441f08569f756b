"""Inference with groove-depth models: the card, the ONNX session and the solver."""
