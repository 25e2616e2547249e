"""Compiled kernels, by address. Each is compiled once per machine and then loaded from the user's cache folder."""

import contextlib
import contextvars
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from ....proto.base.cache import cache_root, read_entry, write_entry
from ...process.interrupts import uninterrupted
from ...process.locks import Lock
from .machine import CPU_NAME, FEATURES
from .records import Signature

_DIGEST_BYTES = hashlib.sha256().digest_size

_addresses: dict[tuple[Callable[..., int], Signature], int] = {}
_loading = Lock()
_listeners: contextvars.ContextVar[tuple[Callable[[str], None], ...]] = contextvars.ContextVar("listeners", default=())


@contextlib.contextmanager
def on_compile(callback: Callable[[str], None]) -> Iterator[None]:
    """Within this block, call `callback` with a kernel's name before it is compiled."""
    token = _listeners.set((*_listeners.get(), callback))
    try:
        yield
    finally:
        _listeners.reset(token)


def address_of(kernel: Callable[..., int], signature: Signature) -> int:
    if (kernel, signature) not in _addresses:
        with _loading, uninterrupted():
            if (kernel, signature) not in _addresses:
                _addresses[kernel, signature] = _load(kernel, signature)
    return _addresses[kernel, signature]


def cache_folder() -> Path | None:
    root = cache_root()
    return root / _entry("") if root else None


def _entry(file: str) -> str:
    return f"kernels/{_BUILD_KEY}/{file}"


def _build_key() -> str:
    """Changes with anything that changes machine code."""
    here = Path(__file__).parent
    shared = [here.parents[1] / "ir" / name for name in ("rounding.py", "size_program.py")]
    paths = sorted([*here.glob("*.py"), *(here.parent / "kernels").glob("*.py"), *shared])
    sources = b"".join(path.read_bytes() for path in paths)
    # Kernels compile in the constants that they import from the ops' definitions.
    for name in re.findall(rb"\nfrom \.\.\.defs\.(\w+)", sources):
        sources += (here.parents[1] / "defs" / f"{name.decode()}.py").read_bytes()
    target = f"{binding.get_process_triple()} {CPU_NAME} {FEATURES} {llvmlite.__version__}"
    return hashlib.sha256(target.encode() + sources).hexdigest()[:20]


_BUILD_KEY = _build_key()
"""Taken on import, as the kernels are: an upgrade may replace their files while this process runs."""


def _load(kernel: Callable[..., int], signature: Signature) -> int:
    variant = hashlib.sha256(f"{kernel.__module__} {signature!r}".encode()).hexdigest()[:16]
    symbol = f"{kernel.__name__}_{variant}"
    file = f"{symbol}.o"
    code = _read(file)
    if code is None:
        for listener in _listeners.get():
            listener(kernel.__name__)
        from .compiler import compile_object

        code = compile_object(kernel, signature, symbol, _target_machine())
        write_entry(_entry(file), code + _checksum(file, code))
    _engine().add_object_file(binding.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(symbol)


def _checksum(file: str, code: bytes) -> bytes:
    return hashlib.sha256(f"{_BUILD_KEY} {file}".encode() + code).digest()


def _read(file: str) -> bytes | None:
    """The code in a cache file, unless that is missing, damaged or meant for something else."""
    content = read_entry(_entry(file)) or b""
    code = content[:-_DIGEST_BYTES]
    return code if content[-_DIGEST_BYTES:] == _checksum(file, code) else None


def _target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(CPU_NAME, FEATURES, opt=3, codemodel="jitdefault", jit=True)


@functools.cache
def _engine() -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _target_machine())
    engine.close = lambda: None  # worker threads may still be in this code while the interpreter shuts down
    return engine
