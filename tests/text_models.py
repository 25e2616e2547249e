"""ONNX models from text."""

import numpy as np
import onnx

DOMAINS = '"ai.onnx.ml": 3, "com.microsoft": 1, "own": 1'


def parsed(graph, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, {DOMAINS}]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    return model


def saved(graph, header="", ir_version=9):
    opsets = '["": 18, "ai.onnx.ml": 3, "custom": 1]'
    return onnx.parser.parse_model(
        f"<ir_version: {ir_version}, opset_import: {opsets} {header}> {graph}"
    ).SerializeToString()
