"""Small ONNX models from text, and oracles to hold them against."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from text_models import parsed

from recaffe.predictor import load


@pytest.fixture
def noise():
    random = np.random.default_rng(0)
    return lambda *shape: random.standard_normal(shape, np.float32)


@pytest.fixture
def model():
    return parsed


@pytest.fixture
def runtime():
    """Makes a function that runs a model, or a file, on ONNX Runtime as it is written."""
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)  # under Wine, it crashes when it logs

    def session(model):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        saved = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        opened = onnxruntime.InferenceSession(saved, options)
        return lambda feeds: opened.run(None, feeds)

    return session


@pytest.fixture
def agrees(runtime):
    """Holds levels 0 and 2 against ONNX Runtime, or else ONNX's reference. Returns the last plan's ops."""

    def check(model, *calls, by_reference=False, atol=2e-5, device="cpu"):
        oracle = (lambda feeds: ReferenceEvaluator(model).run(None, feeds)) if by_reference else runtime(model)
        for level in 0, 2:
            predictor = load(model, optimization=level, device=device)
            for feeds in calls:
                for got, want in zip(predictor(feeds).values(), oracle(feeds), strict=True):
                    np.testing.assert_allclose(got, want, rtol=1e-4, atol=atol, strict=True)
        return " ".join(step.op for step in predictor.plan(calls[-1]).steps)

    return check
