#version 450
#extension GL_GOOGLE_include_directive : require
// y[outer, count, inner] = x[outer, indices[count], inner].

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int outer, count, inner, size, lowest;
    int indices_stride;  // from one outer position to the next; 0 if they share their indices
};

#include "tensors.glsl"

layout(constant_id = 10) const int INDEX_WORDS = 2;
layout(constant_id = 11) const bool IS_PACKED = false;  // then x has four bytes in each word
layout(constant_id = 12) const bool IS_SIGNED = false;

INPUT(0, x)
WIDE_INTEGERS(1, indices)
REPORT(2)
OUTPUT(3, y)

Quad load_elements(int at, int valid) {
#ifdef WORDS
    if (IS_PACKED) {
        ivec4 v = ivec4(0);
        [[unroll]] for (int i = 0; i < 4; i++) if (i < valid) v[i] = get_x(at + i >> 2) >> 8 * (at + i & 3) & 255;
        return IS_SIGNED ? (v ^ 128) - 128 : v;
    }
#endif
    return load_x(at, valid);
}

void main() {
    int index = thread_index();
    const int column = 4 * peel(index, ceil_div(inner, 4)), y_at = index * inner + column;
    const int position = peel(index, count);
    if (index >= outer) return;
    const ivec2 wanted = get_wide_indices(index * indices_stride + position, INDEX_WORDS);
    if (!is_within(wanted, lowest, size)) {
        report(1, wanted);
        return;
    }
    const int row = index * size + (wanted.x < 0 ? wanted.x + size : wanted.x);
    store_y(y_at, inner - column, load_elements(row * inner + column, inner - column));
}
