"""A fitted model applied to new rows: predictions, intervals, explanations, validation, drift and ONNX export."""
