"""ONNX models from text."""

import onnx.parser


def saved(graph, header="", ir_version=9):
    opsets = '["": 18, "ai.onnx.ml": 3, "custom": 1]'
    return onnx.parser.parse_model(
        f"<ir_version: {ir_version}, opset_import: {opsets} {header}> {graph}"
    ).SerializeToString()
