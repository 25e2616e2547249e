"""Compiled kernels, by address. Each comes with the package, from the user's cache folder, or from the compiler."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import llvmlite
import xxhash
from llvmlite import binding

from ....proto.base.cache import read_entry, write_entry
from ...process.interrupts import uninterrupted
from ...process.locks import Lock
from .decorators import SOURCES
from .machine import CPU_NAME, FEATURES, TRIPLE, target_machine
from .records import Signature

TARGET = xxhash.xxh3_64_hexdigest(f"{TRIPLE} {CPU_NAME} {FEATURES} {llvmlite.__version__}".encode())
"""Changes with the CPU and the compiler."""
KERNELS_FOLDER = f"kernels/{TARGET}"
_CHECKSUM_BYTES = 16


class KernelName(NamedTuple):
    """Names one compiled variant of a kernel, in any process."""

    kernel: Callable[..., int]
    signature: Signature

    @classmethod
    def of(cls, kernel: Callable[..., int], params: Any) -> "KernelName":
        return cls(kernel, Signature.of(params))

    @property
    def symbol(self) -> str:
        made_from = f"{SOURCES[self.kernel]} {self.signature!r}"
        return f"{self.kernel.__name__}_{xxhash.xxh3_64_hexdigest(made_from.encode())}"

    @property
    def code(self) -> "MachineCode":
        if self not in _codes:
            prepare([self])
        return _codes[self]

    def adopt(self, code: "MachineCode") -> None:
        """Spare it the search."""
        _codes.setdefault(self, code)


class MachineCode(NamedTuple):
    """An object file that defines one function. Unlike its name, it is unpickled without the kernel's module."""

    symbol: str
    content: bytes

    @property
    def code(self) -> "MachineCode":
        return self

    @property
    def address(self) -> int:
        if self.symbol not in _addresses:
            with _loading, uninterrupted():
                if self.symbol not in _addresses:
                    _engine().add_object_file(binding.ObjectFileRef.from_data(self.content))
                    _engine().finalize_object()
                    _addresses[self.symbol] = _engine().get_function_address(self.symbol)
        return _addresses[self.symbol]


_codes: dict[KernelName, MachineCode] = {}
_addresses: dict[str, int] = {}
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


def prepare(names: Iterable[KernelName], cores: int = 1) -> None:
    """Find or compile the code of each."""
    if wanted := [name for name in dict.fromkeys(names) if name not in _codes]:
        with _loading:
            with uninterrupted():
                missing = [name for name in wanted if name not in _codes and not _find(name)]
            if missing:
                _compile(missing, cores)


def _find(name: KernelName) -> bool:
    from .prebuilt import read_prebuilt

    symbol = name.symbol
    if content := read_prebuilt(symbol) or _read(symbol):
        _codes[name] = MachineCode(symbol, content)
    return name in _codes


def _compile(names: list[KernelName], cores: int) -> None:
    with uninterrupted():
        from .workshop import compile_all

    def announce(name: KernelName) -> None:
        for listener in _listeners.get():
            listener(name.kernel.__name__)

    def keep(name: KernelName, content: bytes) -> None:
        code = _codes[name] = MachineCode(name.symbol, content)
        write_entry(f"{KERNELS_FOLDER}/{code.symbol}.o", content + _checksum(code))

    compile_all(names, cores, announce, keep)


def _checksum(code: MachineCode) -> bytes:
    return xxhash.xxh3_128_digest(f"{TARGET} {code.symbol}".encode() + code.content)


def _read(symbol: str) -> bytes | None:
    """The code in a cache file, unless that is missing, damaged or meant for something else."""
    stored = read_entry(f"{KERNELS_FOLDER}/{symbol}.o") or b""
    code = MachineCode(symbol, stored[:-_CHECKSUM_BYTES])
    return code.content if stored[-_CHECKSUM_BYTES:] == _checksum(code) else None


@functools.cache
def _engine() -> Any:
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
    engine.close = lambda: None  # worker threads may still be in this code while the interpreter shuts down
    return engine
