"""Each of the library's remedies, provoked for real, in the command line's terms."""

from pathlib import Path

import numpy as np
import pytest
from nets import net, operator


@pytest.fixture
def models(recaffe, save_onnx):
    save_onnx("nchw.onnx", "(float[N,3,2,2] x) => (float[N,3,2,2] y) { y = Neg(x) }")
    save_onnx("nhwc.onnx", "(float[N,2,2,3] x) => (float[N,2,2,3] y) { y = Neg(x) }")
    save_onnx("grey.onnx", "(float[N,1,2,2] x) => (float[N,1,2,2] y) { y = Neg(x) }")
    save_onnx("two.onnx", "(float[1,3] x, float[1,3] z) => (float[1,3] y) { y = Add(x, z) }")
    Path("unknown.txt").write_text(str(net(operator("Mystery", "x", "y"))))
    np.save("nchw.npy", np.ones((1, 3, 2, 2), "f4"))
    np.save("nhwc.npy", np.ones((1, 2, 2, 3), "f4"))
    np.save("column.npy", np.ones((3, 1), "f4"))


@pytest.mark.usefixtures("models")
@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("run unknown.txt", "Give --outputs NAMES"),
        ("inspect unknown.txt", "Give --outputs NAMES"),
        ("trace nchw.onnx --shape 1,3,4,4", "--any-shape x overrides"),
        ("trace nchw.onnx --any-shape z", "--any-shape names 'z'"),
        ("trace nchw.onnx -i nhwc.npy", "Leave out --nhwc"),
        ("trace nhwc.onnx -i nchw.npy", "Give --nhwc"),
        ("trace grey.onnx -i nchw.npy", "Give --grey"),
        ("trace nchw.onnx --shape 1,3,2,2:int32", "Save it as float32 (in --shape, add :float32)"),
        ("run two.onnx -i x=x.npy", "Give -i z=FILE"),
        ("run init.pb predict.pb -i z=x.npy", "may also override: w"),
        ("run two.onnx -i x=column.npy -i z=x.npy", "Save the array x as x.T"),
        ("run nchw.onnx --device abacus", "--device must be"),
        ("run nchw.onnx --device vulkan:99,", "Add cpu to the list of --device"),
        ("run nchw.onnx --threads 5000", "--threads must be a whole number from 1 to 1024, not 5000.\n"),
        ("bench nchw.onnx --levels 7", "a level must be"),
    ],
)
def test_a_remedy_names_an_option(recaffe, line, remedy):
    _, out, err = recaffe(line)
    assert remedy in out + err


@pytest.mark.usefixtures("models")
def test_any_shape_lifts_the_declared_one(recaffe):
    status, out, _ = recaffe("trace nchw.onnx --shape 1,3,4,4 --any-shape x --device reference")
    assert (status, "float32[1,3,4,4]" in out) == (0, True)


@pytest.mark.parametrize("name", ["Pass x.T", "Pass outputs=[...]", "optimization must be", "{0}", "{1}"])
def test_a_blob_named_like_a_remedy_comes_out_unchanged(recaffe, name):
    Path("add.txt").write_text(str(net(operator("Add", [name, "z"], "y"))))
    status, _, err = recaffe(f"trace add.txt --shape '{name}=5,3' --shape z=2,7")
    assert (status, f"'{name}' float32[5,3]" in err) == (1, True)
