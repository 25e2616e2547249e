"""Each damaged model ends in one answer or a RecaffeError. RECAFFE_DAMAGED_CASES=100000 selects the long mode."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from nets import net, operator
from reliability.damaged_seeds import caffe2_nets, ramp
from text_models import parsed

from recaffe.predictor import ModelError, RecaffeError, load

BATCH = 2500
CASES = int(os.environ.get("RECAFFE_DAMAGED_CASES", BATCH))
CPU_SHARE = 0.3 if CASES > BATCH else 0.01  # with an empty cache, the time goes into compiling
SEEDS = (
    range(-(CASES // -BATCH)) if "RECAFFE_DAMAGED_CASES" in os.environ else [pytest.param(0, marks=pytest.mark.slow)]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def test_the_seeds_run_before_they_are_damaged():
    for case in caffe2_nets():
        assert all(y.size for y in load(*case.files, device="reference")(case.feeds).values())


def test_a_stray_net_among_the_arguments_is_ignored():
    stray = net(operator("Negative", "x", "y", body=net(operator("Relu", "a", "b"))))
    assert load(stray, device="reference")(ramp(1))[0] == -0.5


def test_an_output_without_a_name_is_refused():
    model = parsed("g (float x) => (float y) {y, z = Dropout(x)}")
    model.graph.output[0].name = model.graph.node[0].output[1] = ""
    with pytest.raises(ModelError, match="no name"):
        load(model)


@pytest.mark.parametrize("kind", ["Im2Col", "MaxPool"])
def test_a_number_that_would_overflow_is_refused(kind):
    with pytest.raises(RecaffeError, match="too large"):
        load(net(operator(kind, "x", "y", kernel=1, stride=2**63 - 1)), device="cpu")(ramp(1, 1, 2, 2))


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_batch_of_damaged_models(seed, folder):
    command = [sys.executable, "-m", "reliability.damaged_batch", f"{seed}", f"{BATCH}", f"{CPU_SHARE}", folder]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # each of its threads reserves memory
    batch = subprocess.run(command, cwd=Path(__file__).parents[1], env=environment, capture_output=True, text=True)
    assert batch.returncode == 0, f"{folder}/running-{seed}.pickle ended the process:\n{batch.stderr}"
    report = json.loads(batch.stdout)
    print(report["counts"])
    assert not report["faults"]
    assert min(report["counts"]["result"], report["counts"]["refused"]) > BATCH / 5
    assert report["counts"]["compared"]
