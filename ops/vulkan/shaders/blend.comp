#version 450
#extension GL_GOOGLE_include_directive : require
// Resamples one axis: y[outer, count, inner] is a weighted sum of a few positions of x[outer, size, inner].

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int outer, size, count, inner, taps;
};

#include "tensors.glsl"

INPUT(0, x)
INTEGERS(1, positions)  // [count, taps], as are the weights
INPUT(2, weights)
OUTPUT(3, y)

void main() {
    int index = thread_index();
    const int column = 4 * peel(index, ceil_div(inner, 4)), y_at = index * inner + column;
    const int first = peel(index, count) * taps;
    if (index >= outer) return;
    vec4 sum = vec4(0.0);
    for (int tap = first; tap < first + taps; tap++)
        sum += get_weights(tap) * load_x((index * size + get_positions(tap)) * inner + column, inner - column);
    store_y(y_at, inner - column, sum);
}
