"""No command overwrites an input, or loses a file that was there."""

import errno
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from systems import needs_modes, needs_named_pipes, symlink

WRITERS = {
    "out.npz": "run init.pb predict.pb -i x.npy -o",
    "out.json": "profile init.pb predict.pb -i x.npy --runs 1 -o",
    "out.html": "report init.pb predict.pb -i x.npy -o",
    "out.dot": "report init.pb predict.pb -i x.npy --dot",
    "out.pb": "pack init.pb predict.pb -o",
}


@pytest.fixture(params=WRITERS)
def file(request):
    if request.param == "out.html":
        pytest.importorskip("pygraphviz")
    return Path(request.param)


@pytest.fixture
def write(recaffe, file):
    return lambda: recaffe(f"{WRITERS[file.name]} {file}")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_an_earlier_result_is_replaced(write, file):
    file.touch()
    assert (write()[0], write()[0], file.stat().st_size > 0) == (0, 0, True)


@needs_modes
def test_a_private_result_stays_private(write, file):
    file.touch(0o600)
    assert (write()[0], stat.S_IMODE(file.stat().st_mode)) == (0, 0o600)


def test_a_file_of_another_kind_is_kept(write, file):
    file.write_text('<title>Notes</title> {"a": 1}')
    before = contents()
    status, _, err = write()
    assert (status, "is not replaced" in err, contents()) == (1, True, before)


@needs_named_pipes
def test_a_pipe_or_device_is_kept(write, file):
    os.mkfifo(file)
    assert (write()[0], file.is_fifo()) == (1, True)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_leaves_the_earlier_result(write, fault, monkeypatch):
    def fail(file):
        raise fault

    write()
    before = contents()
    monkeypatch.setattr(os, "fsync", fail)
    status, _, err = write()
    assert (status != 0, str(getattr(fault, "strerror", "")) in err, contents()) == (True, True, before)


@pytest.mark.parametrize(
    "line",
    [
        "run . -i all.npz -o all.npz",
        "run . -i x=./all.npz -o link.npz",
        "export . -i array.onnx -o array.onnx",
    ],
)
def test_an_input_is_never_overwritten(recaffe, line):
    np.savez("all.npz", x=np.ones((1, 3)))
    if "link.npz" in line:
        symlink(Path("link.npz"), "all.npz")
    Path("array.onnx").write_bytes(Path("x.npy").read_bytes())
    before = contents()
    status, _, err = recaffe(line)
    assert (status, "is an input of this command" in err, contents()) == (1, True, before)
