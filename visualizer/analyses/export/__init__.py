"""An export writes each policy as an ONNX graph, from the env's observation to its action."""
