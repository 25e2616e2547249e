#version 450
#extension GL_GOOGLE_include_directive : require
// Integers to the nearest floats, or to booleans.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int count;
};

#include "tensors.glsl"

layout(constant_id = 10) const int X_WORDS = 1;
layout(constant_id = 11) const bool TO_BOOLEAN = false;

WIDE_INTEGERS(0, x)
OUTPUT(3, y)

void main() {
    const int index = thread_index();
    if (index >= count) return;
    const ivec2 x = get_wide_x(index, X_WORDS);
    const float y = x.y == x.x >> 31 ? float(x.x) : float(x.y) * 4294967296.0 + float(uint(x.x));
    set_y(index, TO_BOOLEAN ? float(y != 0.0) : y);
}
