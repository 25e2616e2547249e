"""Check that every shader translates to Metal, as MoltenVK would translate it. It needs spirv-cross.

python tools/check_metal.py

Apple's compiler does not run here, so this looks for what it is known to refuse or to get wrong.
"""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator

from recaffe.ops.vulkan.shaders import FOLDER, Shader
from recaffe.ops.vulkan.shaders.spirv_module import MEMBER_NAME, NAME, instructions

_CPP = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t class compl const
const_cast constexpr continue decltype default delete do double dynamic_cast else enum explicit export extern false
float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
protected public register reinterpret_cast return short signed sizeof static static_assert static_cast struct switch
template this thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t
while xor xor_eq
"""
_METAL = """
constant device thread threadgroup threadgroup_imageblock ray_data object_data kernel vertex fragment compute metal
size_t ptrdiff_t as_type assert NULL NAN INFINITY MAXFLOAT MAXHALF HUGE_VAL[FH]? (FLT|HALF|DBL|METAL)_\\w+ M_\\w+_[FH]
(packed_)?(bool|u?char|u?short|u?int|u?long|half|bfloat|float)([2-4](x[2-4])?)? u?int(8|16|32|64)_t \\w*__\\w*
"""
_LIBRARY = """
absdiff addsat array atan2 atomic clz copysign cospi ctz divide exp10 extract_bits fabs fdim fmax fmax3 fmedian3 fmin
fmin3 fmod hadd ilogb insert_bits isfinite isnormal isordered isunordered log10 mad24 madhi madsat matrix max3 median3
min3 mul24 mulhi nextafter popcount powr reverse_bits rhadd rint rotate rsqrt sampler saturate select signbit sincos
sinpi subsat tanpi vec
"""
RESERVED = re.compile("|".join((_CPP + _METAL).split()))
RESERVED_FOR_FUNCTIONS = frozenset(_LIBRARY.split())
"""Names of Metal's library that GLSL leaves free. A variable may hide one, but a call would be ambiguous."""


def reserved_names(code: bytes) -> Iterator[str]:
    """SPIRV-Cross renames some of these, but which ones depends on its version and on what they name."""
    for _, opcode, operands in instructions(code):
        if opcode in (NAME, MEMBER_NAME):
            text = bytes(operands[1 if opcode == NAME else 2 :]).rstrip(b"\0").decode()
            name, is_function, _ = text.partition("(")
            if RESERVED.fullmatch(name) or (is_function and name in RESERVED_FOR_FUNCTIONS):
                yield name


def faults(code: bytes) -> Iterator[str]:
    for name in sorted(set(reserved_names(code))):
        yield f"the name {name!r} is reserved in Metal"
    translation = subprocess.run(
        ["spirv-cross", "--msl", "--msl-version", "20100", "-"], input=code, capture_output=True
    )
    if translation.returncode:
        yield f"spirv-cross rejects it: {translation.stderr.decode().strip()}"
    metal = translation.stdout.decode()
    for name in re.findall(r"(\w+) = SPIRV_CROSS_CONSTANT_ID_", metal):
        yield f"the specialization constant {name} sizes an array"
    for number, count in Counter(re.findall(r"\[\[function_constant\((\d+)\)", metal)).items():
        if count > 1:
            yield f"{count} specialization constants have the number {number}"


def main() -> None:
    found, count = [], 0
    for file in sorted((FOLDER / "spirv").glob("*.spv")):
        shader = Shader(file.read_bytes())
        if not shader.needs_full_subgroups:  # MoltenVK has no cooperative matrices, so it is never given that shader
            found += [f"{file.name}: {fault}" for fault in faults(shader.module((), ()))]
            count += 1
    if found:
        sys.exit("\n".join(found))
    print(f"{count} shaders translate to Metal")


if __name__ == "__main__":
    main()
