"""Trains the penetration classifier: few-shot fine-tuning, distillation and ONNX export."""
