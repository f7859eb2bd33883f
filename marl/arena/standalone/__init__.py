"""An ONNX model that takes raw observations: the pipeline in a second form, around an exported network."""
