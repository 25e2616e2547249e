"""Unchanged libraries on both runtimes. They need the extra `libraries-test`, and download about 150 MB."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.libraries


@pytest.mark.parametrize(
    ("job", "tolerance"), [("rapidocr", 1e-4), ("magika", 1e-5), ("piper", 1e-3), ("fastembed", 1e-5)]
)
def test_a_library_gives_the_same_results(job, tolerance, tmp_path):
    def results(*runner):
        file = tmp_path / "results"
        subprocess.run([sys.executable, *runner, Path(__file__).with_name("library_jobs.py"), job, file], check=True)
        return pickle.loads(file.read_bytes())

    their_build, their_facts, their_arrays = results()
    build, facts, arrays = results("-m", "recaffe.predictor.ort")
    assert "recaffe" in build and "recaffe" not in their_build
    assert facts == their_facts
    for array, expected in zip(arrays, their_arrays, strict=True):
        np.testing.assert_allclose(array, expected, rtol=0, atol=tolerance, strict=True)
