"""The one check that keeps Caffe2's databases and ONNX's external data in the model's folder."""

import pytest
from systems import symlink

from recaffe.proto.base.confinement import stays_inside


@pytest.mark.parametrize(
    ("name", "target", "is_inside"),
    [
        ("below/weights", None, True),
        ("below/../weights", None, True),
        ("../snapshot2/weights", None, False),
        ("../blobs/weights", None, False),
        ("link", "blobs/weights", True),
        ("below/link", "blobs/weights", True),
        ("link", "blobs/below/weights", False),
        ("link", "weights", False),
    ],
)
def test_only_a_link_to_a_neighbour_of_the_real_model_leaves_the_folder(tmp_path, name, target, is_inside):
    folder = tmp_path / "snapshot"
    for file in "blobs/model", "blobs/weights", "blobs/below/weights", "snapshot/below/weights", "weights":
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    symlink(folder / "model", tmp_path / "blobs/model")
    if target:
        symlink(folder / name, tmp_path / target)
    assert stays_inside(folder, folder / name, folder / "model") == is_inside
