"""Files are written whole, with the access rights that their folder gives, and a refusal is final."""

import errno
import mmap
import os
import stat
import sys

import pytest

from recaffe.proto.base import cache
from recaffe.proto.base.drafts import drafted, nameless_file
from recaffe.proto.base.errors import InputError


@pytest.fixture
def denied(monkeypatch):
    """A folder as Windows shows it when its access rights deny writing: `os.access` still says yes."""
    attempts = []

    def deny(*arguments, **options):
        attempts.append(arguments)
        assert len(attempts) < 10, "it tries again and again"
        raise PermissionError(errno.EACCES, "Access is denied")

    def denying(write):
        with monkeypatch.context() as planted:
            planted.setattr(os, "mkdir", deny)
            planted.setattr(os, "open", deny)
            write()
        return attempts

    return denying


def test_a_folder_that_denies_writing_is_not_tried_again(denied, tmp_path, monkeypatch):
    def draft():
        with pytest.raises(InputError, match="cannot be written: Access is denied"), drafted(tmp_path / "file"):
            pass

    def nameless():
        with pytest.raises(PermissionError):
            nameless_file(tmp_path)

    assert len(denied(draft)) == 1
    denied(nameless)
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    denied(lambda: cache.write_entry("entry", b"lost"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("system", "mode"), [("win32", 0o777), ("linux", 0o700)])
def test_on_windows_a_draft_inherits_the_rights_of_its_destination(system, mode, tmp_path, monkeypatch):
    """There, the mode 0o700 gives a folder, and all that is ever made in it, an owner-only list of rights."""
    modes, mkdir = [], os.mkdir
    with monkeypatch.context() as planted:
        planted.setattr(sys, "platform", system)
        planted.setattr(os, "mkdir", lambda path, mode: (modes.append(mode), mkdir(path, mode)))
        with drafted(tmp_path / "file") as draft:
            draft.write_bytes(b"new")
    assert modes == [mode]
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("file", b"new")]


def test_a_read_only_file_leaves_no_draft_behind(tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    file.chmod(stat.S_IREAD)
    try:
        with drafted(file) as draft:
            draft.write_bytes(b"new")
    except InputError:  # Windows does not replace it
        assert file.read_bytes() == b"old"
    else:
        assert file.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [file]


def test_a_nameless_file_lasts_as_long_as_its_mapping(tmp_path):
    with nameless_file(tmp_path) as file:
        file.write(b"a\nb\x1a")
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    assert mapping[:] == b"a\nb\x1a"
    mapping.close()
    assert list(tmp_path.iterdir()) == []
