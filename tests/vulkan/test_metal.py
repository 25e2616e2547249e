"""What MoltenVK needs of a shader, checked without a Mac."""

import runpy
import shutil
import struct
from pathlib import Path

import pytest
from graphs import fixed, noise

from recaffe.ops.vulkan.shaders import FOLDER, Shader
from recaffe.ops.vulkan.shaders.spirv_module import DECORATE, NAME, SPEC_ID, instructions

TYPE_ARRAY, CONSTANT, SPEC_CONSTANT, SPEC_COMPOSITE, SPEC_OP = 28, 43, 50, 51, 52
BINARIES = sorted((FOLDER / "spirv").glob("*.spv"))
TOOL = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "check_metal.py"))


def code_of(name):
    return (FOLDER / "spirv" / f"{name}.float32.spv").read_bytes()


def has_open_array_length(code):
    still_open = set()
    for _, opcode, operands in instructions(code):
        if opcode == SPEC_CONSTANT or (
            opcode in (SPEC_COMPOSITE, SPEC_OP) and still_open & set(operands[3 if opcode == SPEC_OP else 2 :])
        ):
            still_open.add(operands[1])
        elif opcode == TYPE_ARRAY and operands[2] in still_open:
            return True
    return False


@pytest.mark.parametrize("file", BINARIES, ids=lambda file: file.stem)
def test_a_driver_gets_no_reserved_name_open_array_length_or_shared_number(file):
    code = Shader(file.read_bytes()).module((), ())
    assert list(TOOL["reserved_names"](code)) == []
    assert not has_open_array_length(code)
    numbers = [
        operands[2] for _, opcode, operands in instructions(code) if (opcode, *operands[1:2]) == (DECORATE, SPEC_ID)
    ]
    assert len(numbers) == len(set(numbers))


def test_a_plan_hands_the_driver_such_modules(agree_on, native):
    plan = agree_on(native, lambda b, x: b.add("Softmax", b.add("Dense", x, fixed(noise(24, 16)))), noise(9, 16))
    codes = [d.specialized.code for step in plan.steps if step.op in ("Dense", "Softmax") for d in step.work]
    assert len(codes) >= 2
    assert not any(map(has_open_array_length, codes))


def test_the_lengths_are_those_asked_for():
    assert has_open_array_length(code_of("recurrence"))
    shader = Shader(code_of("recurrence"))
    constants, _ = shader.encode({"UNITS": 77, "GATES": 3, "THREADS": 64})
    listed = list(instructions(shader.module((), constants)))
    names = {operands[0]: bytes(operands[1:]).rstrip(b"\0") for _, opcode, operands in listed if opcode == NAME}
    plain = {names.get(operands[1]): operands[2] for _, opcode, operands in listed if opcode == CONSTANT}
    assert (plain[b"UNITS"], plain[b"THREADS"], b"GATES" in plain) == (77, 64, False)


def test_other_constants_share_one_module():
    shader = Shader(code_of("pool"))
    first, second = (shader.module((), [(10, struct.pack("i", is_average))]) for is_average in (0, 1))
    assert first is second


def test_a_reserved_name_is_noticed():
    renamed = code_of("copy").replace(b"local_index(", b"thread(index").replace(b"ceil_div(", b"saturate(")
    assert sorted(TOOL["reserved_names"](renamed)) == ["saturate", "thread"]


@pytest.mark.skipif(not shutil.which("spirv-cross"), reason="needs spirv-cross")
def test_the_translation_shows_what_is_left_open():
    assert "the specialization constant UNITS sizes an array" in TOOL["faults"](code_of("recurrence"))
    assert list(TOOL["faults"](code_of("pool"))) == ["2 specialization constants have the number 0"]
