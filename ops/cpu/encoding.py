"""Turn records into the words that kernels read.

A cached plan keeps only these words. Its records are many small objects, which would slow the garbage collector.
"""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..buffers import Buffer
from .jit.library import address_of
from .jit.records import layout
from .launch import Address, Launch, Symbol


class Words:
    """Records, and those that they point to, in one block. It holds no address, but notes where one belongs."""

    __slots__ = ("_in_arena", "_in_arrays", "_in_block", "_words", "starts", "symbols")

    def __init__(self, records: Sequence[Any]) -> None:
        self._in_arena: dict[int, Buffer] = {}
        self._in_arrays: dict[int, np.ndarray] = {}
        self.symbols: dict[int, Symbol] = {}
        words: list[int] = []
        starts, pointed_to = [], list[tuple[int, Sequence[Any]]]()
        for record in records:
            starts.append(len(words))
            self._append(record, words, pointed_to)
        for position, sequence in pointed_to:  # grows while it is walked
            words[position] = 8 * len(words)
            for record in sequence:
                self._append(record, words, pointed_to)
        self._words, self.starts = np.array(words, np.int64), tuple(starts)
        self._in_block = tuple(position for position, _ in pointed_to)

    def _append(self, record: Any, words: list[int], pointed_to: list[tuple[int, Sequence[Any]]]) -> None:
        record_class: type = type(record)
        for kind, value in zip(_kinds(record_class), record, strict=True):
            if kind == "int":
                words.append(value)
            elif kind == "record":
                self._append(value, words, pointed_to)
            elif kind == "float":
                words.append(int.from_bytes(ctypes.c_float(value), "little"))
            elif kind == "fixed":
                continue
            elif kind == "kernel":
                self.symbols[len(words)] = value
                words.append(0)
            elif not isinstance(value, Address):
                pointed_to.append((len(words), value))
                words.append(0)
            elif isinstance(value.base, Buffer):
                self._in_arena[len(words)] = value.base
                words.append(value.offset)
            else:
                self._in_arrays[len(words)] = value.base
                words.append(value.offset)

    def placed(self, arena: int = 0) -> np.ndarray:
        """The words for an arena at this address. They are valid as long as this object lives."""
        words = self._words.tolist()
        for position, buffer in self._in_arena.items():
            words[position] += arena + buffer.start
        for position, array in self._in_arrays.items():
            words[position] += array.ctypes.data
        for position, symbol in self.symbols.items():
            words[position] = address_of(*symbol)
        block = np.array(words, np.int64)
        if self._in_block:
            block[list(self._in_block)] += block.ctypes.data
        return block


@functools.cache
def _kinds(record: type) -> list[str]:
    return [field.kind for field in layout(record)[0].values()]


class Launches(NamedTuple):
    """Those of one step, encoded."""

    words: Words
    calls: tuple[tuple[Symbol, int, bool], ...]
    """Each launch's kernel, its tasks, and whether it follows the launch before."""
    scratch: int

    @classmethod
    def of(cls, launches: Sequence[Launch]) -> "Launches":
        return cls(
            Words([launch.params for launch in launches]),
            tuple((Symbol.of(x.kernel, x.params), x.tasks, x.follows) for x in launches),
            max((launch.scratch for launch in launches), default=0),
        )

    @property
    def symbols(self) -> list[Symbol]:
        return [*(symbol for symbol, _, _ in self.calls), *self.words.symbols.values()]

    @property
    def kernels(self) -> tuple[str, ...]:
        return tuple(symbol.kernel.__name__ for symbol, _, _ in self.calls)
