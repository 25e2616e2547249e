"""Which sources a kernel is made from. A change to any of them gives its code another name."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

import xxhash

_JIT = Path(__file__).parent
_WITHOUT_EFFECT = Path(__file__), _JIT.parents[1] / "ir" / "types.py"
"""Kernels take only numpy's dtypes from the latter."""
_RELATIVE_IMPORT = re.compile(rb"\nfrom (\.+)([\w.]*) import ([\w, ]*)")


class _Source(NamedTuple):
    digest: bytes
    imports: list[Path]


@functools.cache
def digest_of_sources(module: Path) -> str:
    """Of the module and all that it imports from the package, and of the compiler."""
    if not module.is_file():  # as in a frozen program, where no version may take another's code
        return os.urandom(16).hex()
    found, seen = [module], {module}
    for path in found:  # grows while it is walked
        found += [other for other in dict.fromkeys(_read(path).imports) if other not in seen]
        seen.update(_read(path).imports)
    paths = *found, _JIT / "bridge.py", _JIT / "compiler.py"
    return xxhash.xxh3_128_hexdigest(b"".join(_read(path).digest for path in paths))


@functools.cache
def _read(path: Path) -> _Source:
    text = b""
    with contextlib.suppress(OSError):  # most imported names are no modules
        text = path.read_bytes().replace(b"\r\n", b"\n")
    imports = []
    # Kernels compile in the constants of an op's definition, but nothing that this imports in turn.
    for dots, module, names in _RELATIVE_IMPORT.findall(text) if path.parent.name != "defs" else ():
        place = path.parents[len(dots) - 1].joinpath(*module.decode().split("."))
        modules = [place / name for name in names.decode().replace(",", " ").split()] if place.is_dir() else [place]
        imports += [each.with_suffix(".py") for each in modules]
    return _Source(xxhash.xxh3_128_digest(text), [each for each in imports if each not in _WITHOUT_EFFECT])
