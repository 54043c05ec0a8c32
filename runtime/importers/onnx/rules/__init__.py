"""What the formulas of the ONNX mappers leave to Python."""
