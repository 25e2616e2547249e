"""The compiled shaders. `tools/compile_shaders.py` makes them from the GLSL in this folder."""

import functools
import struct
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...ir.tracing import is_traced
from ..driver import PUSH_BYTES
from .spirv_module import (
    DECORATE,
    FUNCTION_CALL,
    MEMBER_DECORATE,
    MEMBER_NAME,
    NAME,
    OFFSET,
    SPEC_ID,
    beyond_metal,
    frozen,
    instructions,
    keeping_nans,
)

FOLDER = Path(__file__).parent
_MODULES_KEPT = 256


class Push(NamedTuple):
    """A dispatch's push constants, as far as they hold for every size."""

    fixed: bytes
    sizes: Sequence[tuple[int, int]]
    """The offset and the value of each that is still missing."""
    first_group_at: int

    def filled(self, number: Callable[[Any], int], first_group: int) -> bytes:
        push = bytearray(self.fixed)
        for offset, size in (*self.sizes, (self.first_group_at, first_group)):
            struct.pack_into("i", push, offset, number(size))
        return bytes(push)


class Shader:
    """SPIR-V, and where its parameters go. They keep the names that they have in the source."""

    def __init__(self, code: bytes) -> None:
        self._code = code
        self.needs_full_subgroups = b"SPV_KHR_cooperative_matrix" in code
        self._module = functools.lru_cache(_MODULES_KEPT)(self._make_module)
        self._to_freeze = beyond_metal(code)
        names: dict[tuple[int, ...], str] = {}
        numbers: dict[tuple[int, ...], int] = {}
        callees: dict[int, int] = {}
        for start, opcode, operands in instructions(code):
            if opcode == FUNCTION_CALL:
                callees[start + 12] = operands[2]
            elif opcode in (NAME, MEMBER_NAME, DECORATE, MEMBER_DECORATE):
                length = 2 if opcode in (MEMBER_NAME, MEMBER_DECORATE) else 1
                subject, rest = tuple(operands[:length]), operands[length:]
                if opcode in (NAME, MEMBER_NAME):
                    names[subject] = bytes(rest).rstrip(b"\0").decode()
                elif (opcode, rest[0]) in ((DECORATE, SPEC_ID), (MEMBER_DECORATE, OFFSET)):
                    numbers[subject] = rest[1]
        named = [(subject, names[subject], number) for subject, number in numbers.items() if subject in names]
        self._ids = {name: number for subject, name, number in named if len(subject) == 1}
        self._offsets = {name: n for subject, name, n in named if len(subject) == 2 and names[subject[:1]] == "Push"}
        self._functions = {name.partition("(")[0]: subject[0] for subject, name in names.items() if "(" in name}
        self._map_calls = [at for at, callee in callees.items() if callee == self._functions.get("map_Identity")]

    def encode(self, parameters: Mapping[str, Any]) -> tuple[tuple[tuple[int, bytes], ...], Push]:
        """The specialization constants, which pin a size, and the push constants. A sequence fills consecutive ones."""
        constants, push, sizes = [], bytearray(PUSH_BYTES), []
        for name, value in parameters.items():
            for index, item in enumerate(value if isinstance(value, Sequence) else [value]):
                if name in self._ids:
                    constants.append((self._ids[name] + index, _word(item)))
                    continue
                offset = self._offsets[name] + 4 * index
                if is_traced(item):
                    sizes.append((offset, item))
                else:
                    push[offset : offset + 4] = _word(item)
        return tuple(sorted(constants)), Push(bytes(push), sizes, self._offsets["first_group"])

    def module(self, maps: tuple[str, ...], constants: Sequence[tuple[int, bytes]]) -> bytes:
        """The code for a driver, with the maps in it, and those of the constants that not every driver can apply."""
        numbers = {constant.number for constant in self._to_freeze}
        return self._module(maps, tuple(constant for constant in constants if constant[0] in numbers))

    def _make_module(self, maps: tuple[str, ...], constants: tuple[tuple[int, bytes], ...]) -> bytes:
        """The first calls of map_Identity call the `maps` instead."""
        code = bytearray(self._code)
        for at, op in zip(self._map_calls[: len(maps)], maps, strict=True):
            struct.pack_into("I", code, at, self._functions[f"map_{op}"])
        return frozen(bytes(code), self._to_freeze, dict(constants))


@functools.cache
def load_shader(name: str, variant: str, keeps_nans: bool) -> Shader:
    code = (FOLDER / "spirv" / f"{name}.{variant}.spv").read_bytes()
    return Shader(keeping_nans(code) if keeps_nans else code)


def _word(value: float) -> bytes:
    return np.float32(value).tobytes() if isinstance(value, float) else struct.pack("i", value)
