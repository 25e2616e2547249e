"""A net that is cut short, and a picture that would be scrambled."""

from pathlib import Path

import numpy as np
import pytest
from nets import init_net, net, operator
from PIL import Image


def test_a_cut_net_runs_and_packs_only_with_outputs(recaffe):
    Path("cut.pb").write_bytes(
        net(operator("FC", ["x", "w"], "h"), operator("Add", ["h", "z"], "y")).SerializeToString()
    )
    for line in "run init.pb cut.pb -i x.npy", "pack init.pb cut.pb -o packed.pb":
        status, _, err = recaffe(line)
        assert (status, "probably cut short" in err, "Give --outputs NAMES" in err) == (1, True, True)
        assert recaffe(f"{line} --outputs h")[0] == 0
    assert recaffe("run packed.pb -i x=x.npy -i z=x.npy")[1].startswith("h ")
    assert "probably cut short" in recaffe("inspect init.pb cut.pb")[1]


@pytest.mark.parametrize("command", ["run -i pictures/wide.png", "batch -i pictures -o scores"])
def test_a_picture_of_the_wrong_size_needs_size(recaffe, command):
    if "batch" in command:
        pytest.importorskip("pyarrow")
    Path("dummy.pb").write_bytes(init_net(x=np.zeros((1, 3, 6, 8), np.float32)).SerializeToString())
    fixed = net(operator("Reshape", "x", ["y", "old"], shape=[-1, 3, 3, 2, 8]), inputs="x", outputs="y")
    Path("fixed.pb").write_bytes(fixed.SerializeToString())
    Path("pictures").mkdir()
    Image.new("RGB", (16, 3)).save("pictures/wide.png")
    status, _, err = recaffe(f"{command} dummy.pb fixed.pb")
    assert (status, "Give --size 8x6" in err) == (1, True)
    assert recaffe(f"{command} dummy.pb fixed.pb --size 8x6")[0] == 0
