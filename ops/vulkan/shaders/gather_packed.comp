#version 450
#extension GL_GOOGLE_include_directive : require
// y[count, depth] = the columns at `indices` of packed weights, in the table that a product reads too.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int count, depth, pitch, size, lowest;
};

#include "tensors.glsl"

layout(constant_id = 10) const int INDEX_WORDS = 2;

WIDE_INTEGERS(0, indices)
INPUT(1, w)
REPORT(2)
OUTPUT(3, y)

#include "packed.glsl"

void main() {
    int position = thread_index();
    const int k = peel(position, depth);
    if (position >= count) return;
    const ivec2 wanted = get_wide_indices(position, INDEX_WORDS);
    if (!is_within(wanted, lowest, size)) {
        report(1, wanted);
        return;
    }
    const int column = wanted.x < 0 ? wanted.x + size : wanted.x;
    set_y(position * depth + k, load_expanded(pitch, depth, k, column & ~3)[column & 3]);
}
