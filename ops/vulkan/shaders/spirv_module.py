"""Read and adjust a SPIR-V module. The numbers are those of its specification."""

import struct
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

NAME, MEMBER_NAME, FUNCTION_CALL, DECORATE, MEMBER_DECORATE = 5, 6, 57, 71, 72
SPEC_ID, OFFSET = 1, 35
"""Decorations."""
_EXTENSION, _IMPORT, _ENTRY_POINT, _EXECUTION_MODE, _CAPABILITY = 10, 11, 15, 16, 17
_PRESERVE_CAPABILITY, _PRESERVE_MODE = 4466, 4461
"""Both are called SignedZeroInfNanPreserve."""
_TYPE_ARRAY, _FUNCTION = 28, 54
_NUMBER, _SPEC_NUMBER, _SPEC_COMPOSITE, _SPEC_OP = 43, 50, 51, 52
"""Kinds of constant."""
_HEADER_WORDS = 5


class SpirvInstruction(NamedTuple):
    start: int
    """In bytes."""
    opcode: int
    operands: memoryview


def instructions(code: bytes) -> Iterator[SpirvInstruction]:
    words, position = memoryview(code).cast("I"), _HEADER_WORDS
    while position < len(words):
        length, opcode = divmod(words[position], 1 << 16)
        yield SpirvInstruction(4 * position, opcode, words[position + 1 : position + length])
        position += length


def encoded(opcode: int, *operands: int) -> bytes:
    return struct.pack(f"{1 + len(operands)}I", 1 + len(operands) << 16 | opcode, *operands)


def keeping_nans(code: bytes) -> bytes:
    """With the demand that NaN, infinity and the sign of zero work, which only some devices accept."""
    # A module begins with its capabilities, extensions, imports, entry point and modes, in that order.
    firsts: dict[int, SpirvInstruction] = {}
    for instruction in instructions(code):
        firsts.setdefault(instruction.opcode, instruction)
        if instruction.opcode == _EXECUTION_MODE:
            break
    extensions, modes = firsts.get(_EXTENSION, firsts[_IMPORT]).start, firsts[_EXECUTION_MODE].start
    capability = encoded(_CAPABILITY, _PRESERVE_CAPABILITY)
    extension = encoded(_EXTENSION, *memoryview(b"SPV_KHR_float_controls\0\0").cast("I"))
    mode = encoded(_EXECUTION_MODE, firsts[_ENTRY_POINT].operands[1], _PRESERVE_MODE, 32)
    return code[:extensions] + capability + extension + code[extensions:modes] + mode + code[modes:]


class SpecConstant(NamedTuple):
    number: int
    """Its SpecId."""
    decoration: SpirvInstruction
    definition: SpirvInstruction


def beyond_metal(code: bytes) -> list[SpecConstant]:
    """The specialization constants that cannot be left to MoltenVK.

    Metal's own cannot size an array, and MoltenVK before 1.3 silently takes the default of one that does. Nor may two
    have one number, as THREADS and the size of the workgroup do. Of these, the latter has no name and stays.
    """
    decorations: dict[int, SpirvInstruction] = {}
    definitions: dict[int, SpirvInstruction] = {}
    named, wanted = set(), []
    for instruction in instructions(code):
        opcode, operands = instruction.opcode, instruction.operands
        if opcode == _FUNCTION:
            break
        if opcode == NAME:
            named.add(operands[0])
        elif opcode == DECORATE and operands[1] == SPEC_ID:
            decorations[operands[0]] = instruction
        elif opcode in (_SPEC_NUMBER, _SPEC_COMPOSITE, _SPEC_OP):
            definitions[operands[1]] = instruction
        elif opcode == _TYPE_ARRAY:
            wanted.append(operands[2])
    uses = Counter(decoration.operands[2] for decoration in decorations.values())
    wanted += [subject for subject, found in decorations.items() if subject in named and uses[found.operands[2]] > 1]
    constants = []
    while wanted:
        if definition := definitions.pop(subject := wanted.pop(), None):
            if definition.opcode in (_SPEC_COMPOSITE, _SPEC_OP):
                wanted += definition.operands[3 if definition.opcode == _SPEC_OP else 2 :]
            elif subject in decorations:
                constants.append(SpecConstant(decorations[subject].operands[2], decorations[subject], definition))
    return constants


def frozen(code: bytes, constants: Sequence[SpecConstant], values: Mapping[int, bytes]) -> bytes:
    """With these, which are all numbers, as plain constants. One whose number is not in `values` keeps its default."""
    changes = []
    for number, decoration, definition in constants:
        kind, subject, default = definition.operands
        (value,) = struct.unpack("I", values[number]) if number in values else (default,)
        changes += [(decoration, b""), (definition, encoded(_NUMBER, kind, subject, value))]
    result = bytearray(code)
    for old, new in sorted(changes, key=lambda change: -change[0].start):
        result[old.start : old.start + 4 * (1 + len(old.operands))] = new
    return bytes(result)
