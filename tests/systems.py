"""Features of POSIX, whose tests are skipped where they are missing."""

import contextlib
import os

import pytest

needs_modes = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")
needs_named_pipes = pytest.mark.skipif(os.name != "posix", reason="needs pipes with a path")


def symlink(path, target):
    """Windows lets only some users make one, and Wine pretends to."""
    with contextlib.suppress(*([] if os.name == "posix" else [OSError])):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("needs symbolic links")
