"""An error is data: its place, its fact and its remedies."""

import errno
import pickle

import numpy as np
import onnx.parser
import pytest
from nets import init_net, net, operator

from recaffe.ops.backend import UnavailableError
from recaffe.predictor import DeviceError, InputError, ModelError, UnsupportedError, load
from recaffe.predictor.classic import workspace
from recaffe.proto.base import remedies
from recaffe.proto.base.drafts import drafted


def refusal(kind, function, *arguments, **options):
    with pytest.raises(kind) as caught:
        function(*arguments, **options)
    return caught.value


def convolution():
    weights = init_net(w=np.ones((2, 3, 1, 1), "f4"))
    return load(weights, net(operator("Conv", ["x", "w"], "y", kernel=1)), device="reference")


def test_a_refused_call_has_its_place_its_blobs_and_the_change_that_fits():
    error = refusal(InputError, convolution(), np.ones((1, 5, 5, 3), "f4"))
    [place], [remedy] = error.place, error.remedies
    assert place.startswith("Conv 'y'")
    assert error.blobs == ("x", "w")
    assert (remedy.input, remedy.shape, remedy.layout) == ("x", (1, 5, 5, 3), "NCHW")
    assert str(error) == error.args[0] == f"{place}: {error.fact}.\n  {remedy}"


def test_a_wrong_dtype_names_the_right_one():
    error = refusal(InputError, convolution(), np.ones((1, 3, 5, 5), "u1"))
    assert error.remedies == (remedies.Convert("float32", needs_scaling=True),)


def test_a_file_is_a_place_and_advice_is_no_part_of_the_fact(tmp_path):
    (tmp_path / "model.pb").touch()
    error = refusal(ModelError, load, tmp_path / "model.pb")
    assert (error.place, error.fact) == ((str(tmp_path / "model.pb"),), "it is empty (0 bytes)")
    assert error.remedies == ("Download or copy it again.",)


def test_a_front_door_words_options_and_remedies_in_its_own_terms():
    error = refusal(InputError, load, net(operator("Relu", "x", "y")), threads=0)
    assert error.worded(lambda remedy: "", str.upper) == "THREADS must be a whole number from 1 to 1024, not 0."


def test_fields_survive_pickling():
    for error in (
        refusal(InputError, convolution(), np.ones((1, 5, 5, 3), "f4")),
        refusal(InputError, load, net(operator("Relu", "x", "y")), threads=0),
        refusal(UnsupportedError, load, net(operator("Mystery", "x", "y"))),
        UnavailableError("it has too little memory", "3 MiB more are needed"),
    ):
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_the_classic_api_keeps_the_fields():
    workspace.FeedBlob("x", np.ones(2, "f4"))
    error = refusal(RuntimeError, workspace.RunNetOnce, net(operator("Add", ["x"], "y")))
    workspace.ResetWorkspace()
    assert error.place[0].startswith("Add 'y'")


def test_an_input_that_is_just_as_the_model_declares_is_not_blamed():
    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[1,3] x) => (float[1,2] y) <float[2] w = {1, 2}> { y = Add(x, w) }"""
    model = onnx.parser.parse_model(text)
    assert "Add" in refusal(ModelError, load(model), np.ones((1, 3), "f4")).place[0]
    assert "Add" in refusal(InputError, load(model, input_shapes={"x": [1, 5]}), np.ones((1, 5), "f4")).place[0]


@pytest.mark.parametrize(("number", "kind"), [(errno.ENOSPC, DeviceError), (errno.EACCES, InputError)])
def test_a_full_disk_is_not_the_callers_mistake(tmp_path, number, kind):
    with pytest.raises(kind, match="cannot be written"), drafted(tmp_path / "file"):
        raise OSError(number, "it failed")
