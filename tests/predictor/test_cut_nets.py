"""A predict net that has lost its last operators, and with them its declarations."""

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import ModelError, load, tools
from recaffe.predictor.classic import workspace
from recaffe.proto import MetaNetDef

X = np.array([[1, -2]], np.float32)
INIT = init_net(w1=2 * np.eye(2, dtype=np.float32), w2=3 * np.eye(2, dtype=np.float32))
LAYERS = [operator("FC", ["x", "w1"], "h"), operator("Relu", "h", "h"), operator("FC", ["h", "w2"], "y")]
WHOLE = net(*LAYERS, inputs=["x", "w1", "w2"], outputs="y")
CUT = net(*LAYERS[:2])


def metanet(predict, **lists):
    nets = [{"key": "GLOBAL_INIT_NET_TYPE", "value": INIT}, {"key": "PREDICT_NET_TYPE", "value": predict}]
    return MetaNetDef(nets=nets, blobs=[{"key": key, "value": names} for key, names in lists.items()])


@pytest.mark.parametrize("saved", [WHOLE.SerializeToString(), str(WHOLE).encode()], ids=["binary", "text"])
def test_no_prefix_of_a_file_gives_another_answer(saved):
    answers = []
    for length in range(len(saved) + 1):
        try:
            answers.append(load(INIT, saved[:length], device="reference")(X)[0].tolist())
        except ModelError:
            continue
    assert answers[-1] == [[6, 0]]
    assert all(answer == [[6, 0]] for answer in answers)


@pytest.mark.parametrize("model", [(INIT, CUT), (metanet(CUT),)], ids=["pair", "MetaNetDef"])
def test_only_outputs_runs_it_anyway(model):
    shared = load(INIT, WHOLE).config.workspace
    for options in {}, {"extra_outputs": ["h"]}, {"parent": shared, "run_init": False}:
        with pytest.raises(ModelError, match=r"probably cut short.*w2.*outputs=.*ends in h"):
            load(*model, **options)
    assert load(*model, outputs=["h"])(X)[0].tolist() == [[2, 0]]
    assert "probably cut short" in tools.inspect(*model).findings[0].message


def test_a_declaration_shows_that_the_net_is_whole():
    declaring = [(INIT, net(*CUT.op, outputs="h")), (INIT, net(*CUT.op, inputs=["x", "w1"]))]
    for model in *declaring, (metanet(CUT, OUTPUTS_BLOB_TYPE=["h"]),):
        assert load(*model)(X)[0].tolist() == [[2, 0]]


def test_what_is_no_unread_weight_does_not_count():
    init = init_net(flat=np.array([2, 0, 0, 2], np.float32), w2=3 * np.eye(2, dtype=np.float32), y=X, go=np.array(True))
    init.op.append(operator("Reshape", "flat", ["w1", "old"], shape=[2, 2]))
    branch = operator("If", "go", [], then_net=net(LAYERS[2]))
    assert load(init, net(*CUT.op, branch))(X)[0].tolist() == [[6, 0]]
    assert load(CUT, parent=load(INIT, WHOLE).config.workspace)(X)[0].tolist() == [[2, 0]]


def test_a_classic_script_names_its_blobs_and_so_may_run_a_part():
    with workspace.WorkspaceGuard("cut nets"):
        workspace.RunNetOnce(INIT)
        workspace.FeedBlob("x", X)
        workspace.RunNetOnce(CUT)
        assert workspace.FetchBlob("h").tolist() == [[2, 0]]
        with pytest.raises(RuntimeError, match="Can't find blob: y"):
            workspace.FetchBlob("y")
