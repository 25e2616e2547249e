"""Read and adjust a SPIR-V module. The numbers are those of its specification."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

NAME, MEMBER_NAME, FUNCTION_CALL, DECORATE, MEMBER_DECORATE = 5, 6, 57, 71, 72
SPEC_ID, OFFSET = 1, 35
"""Decorations."""
_EXTENSION, _IMPORT, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY = 10, 11, 15, 16, 17
_PRESERVE_CAPABILITY, _PRESERVE_MODE = 4466, 4461
"""Both are called SignedZeroInfNanPreserve."""
_HEADER_WORDS = 5


class Instruction(NamedTuple):
    start: int
    """In bytes."""
    opcode: int
    operands: memoryview


def instructions(code: bytes) -> Iterator[Instruction]:
    words, position = memoryview(code).cast("I"), _HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        yield Instruction(4 * position, opcode, words[position + 1 : position + length])
        position += length


def encoded(opcode: int, *operands: int) -> bytes:
    return struct.pack(f"{1 + len(operands)}I", 1 + len(operands) << 16 | opcode, *operands)


def keeping_nans(code: bytes) -> bytes:
    """With the demand that NaN, infinity and the sign of zero work, which only some devices accept."""
    # A module begins with its capabilities, extensions, imports, entry point and modes, in that order.
    firsts: dict[int, Instruction] = {}
    for instruction in instructions(code):
        firsts.setdefault(instruction.opcode, instruction)
        if instruction.opcode == _EXECUTION_MODE:
            break
    extensions, modes = firsts.get(_EXTENSION, firsts[_IMPORT]).start, firsts[_EXECUTION_MODE].start
    capability = encoded(_CAPABILITY, _PRESERVE_CAPABILITY)
    extension = encoded(_EXTENSION, *memoryview(b"SPV_KHR_float_controls\0\0").cast("I"))
    mode = encoded(_EXECUTION_MODE, firsts[_ENTRY_POINT].operands[1], _PRESERVE_MODE, 32)
    return code[:extensions] + capability + extension + code[extensions:modes] + mode + code[modes:]
