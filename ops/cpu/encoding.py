"""Turn records into the words that kernels read."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..buffers import Buffer
from ..ir.size_program import Number
from ..ir.tracing import word
from ..ports import Patches
from .jit.library import KernelName, MachineCode
from .jit.records import layout
from .launch import Address


class Words:
    """Records, and those that they point to, in one block. It holds no address, but notes where one belongs."""

    __slots__ = ("_in_arrays", "_in_block", "_open", "_words", "symbols")

    def __init__(self, records: Sequence[Any]) -> None:
        """Buffers must have their starts."""
        self._in_arrays: dict[int, np.ndarray] = {}
        self.symbols: dict[int, KernelName | MachineCode] = {}
        words: list[int] = []
        open_words: list[tuple[int, int, int]] = []
        pointed_to = [(-1, records)]
        for position, sequence in pointed_to:  # grows while it is walked
            if position >= 0:
                words[position] += 8 * len(words)
            for record in sequence:
                self._append(record, words, open_words, pointed_to)
        self._words = np.array(words, np.int64)
        self._in_block = np.array([position for position, _ in pointed_to[1:]], np.int64)
        self._open = np.array(open_words, np.int64).reshape(-1, 3).T.copy()
        """The position, home and number of each word that depends on the run."""

    def _append(
        self, record: Any, words: list[int], open_words: list[tuple[int, int, int]], pointed_to: list[tuple[int, Any]]
    ) -> None:
        record_class: type = type(record)
        for kind, value in zip(_kinds(record_class), record, strict=True):
            home = 0
            if kind == "fixed":
                continue
            if kind == "record":
                self._append(value, words, open_words, pointed_to)
                continue
            if kind == "float":
                value = int.from_bytes(ctypes.c_float(value), "little")
            elif kind == "kernel":
                self.symbols[len(words)], value = value, 0
            elif kind == "int":
                pass
            elif not isinstance(value, Address):
                pointed_to.append((len(words), value))
                value = 0
            elif isinstance(value.base, Buffer):
                home, value = value.base.home, value.base.start + value.offset
            elif isinstance(value.base, np.ndarray):
                self._in_arrays[len(words)], value = value.base, value.offset
            else:
                pointed_to.append((len(words), value.base))
                value = value.offset
            known = value if type(value) is int else word(value)
            if home or type(known) is Number:
                open_words.append((len(words), home, known.at if type(known) is Number else 0))
            words.append(0 if isinstance(known, Number) else known)

    def placed(self) -> np.ndarray:
        """A block that is valid as long as this object lives, once its `patches` are applied."""
        block = self._words.copy()
        block[list(self._in_arrays)] += np.array([array.ctypes.data for array in self._in_arrays.values()], np.int64)
        block[list(self.symbols)] = [symbol.code.address for symbol in self.symbols.values()]
        block[self._in_block] += block.ctypes.data
        return block

    def patches(self, block: np.ndarray) -> Patches:
        positions, homes, numbers = self._open
        return Patches(block, positions, homes, numbers, block[positions])

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        slots = {name: getattr(self, name) for name in self.__slots__}
        return None, slots | {"symbols": {at: symbol.code for at, symbol in self.symbols.items()}}


@functools.cache
def _kinds(record: type) -> list[str]:
    return [field.kind for field in layout(record)[0].values()]
