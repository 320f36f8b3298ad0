"""A graph as the ONNX that each back end runs fastest."""
