"""Forget the operators, kernels, passes and back ends that a test registers."""

import contextlib
import importlib.util

from recaffe.opt import levels
from recaffe.predictor import extend


@contextlib.contextmanager
def undone_afterwards():
    tables = [extend.OPS, extend.KERNELS, extend.ADDED_BACKENDS, extend.caffe2_table.OPERATORS]
    if importlib.util.find_spec("onnx"):
        tables.append(importlib.import_module("recaffe.ops.onnx.table").OPERATORS)
    lists = levels.PIPELINE, levels.PASS_NAMES, extend.loaded_files, extend.extensions
    saved = [(kept, kept.copy()) for kept in (*tables, *lists)]
    try:
        yield
    finally:
        for kept, before in saved:
            kept.clear()
            (kept.update if isinstance(kept, dict) else kept.extend)(before)
