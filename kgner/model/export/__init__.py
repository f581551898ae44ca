"""Faster versions of a model: ONNX export with int8 quantization, and distillation."""
