#version 450
#extension GL_GOOGLE_include_directive : require
// Fills y[batch, heads, positions, features] with the past and zeros. A second dispatch puts the new rows in.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int batch, heads, positions, features;
    int rows, last_start;  // the positions that this dispatch writes, and the largest start that fits
    int x_strides[3];
};

#include "tensors.glsl"

layout(constant_id = 10) const bool IS_NEW = false;

INPUT(0, x)
WIDE_INTEGERS(1, starts)
REPORT(2)
OUTPUT(3, y)

void main() {
    int sequence = thread_index();
    const int column = 4 * peel(sequence, ceil_div(features, 4)), row = peel(sequence, rows);
    const int matrix = sequence, head = peel(sequence, heads);
    if (sequence >= batch) return;
    const ivec2 start = get_wide_starts(sequence, 2);
    if (!is_within(start, 0, last_start + 1)) {
        report(1, start);
        return;
    }
    const int x_at = sequence * x_strides[0] + head * x_strides[1] + row * x_strides[2] + column;
    const int y_at = (matrix * positions + row + (IS_NEW ? start.x : 0)) * features + column;
    store_y(y_at, features - column, IS_NEW || row < start.x ? load_x(x_at, features - column) : Quad(0));
}
