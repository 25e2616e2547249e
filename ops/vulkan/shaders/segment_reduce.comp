#version 450
#extension GL_GOOGLE_include_directive : require
// The sum, mean or maximum of each segment's rows of a table. A line is four columns of one segment.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int segments, width, y_pitch;
};

#include "tensors.glsl"
#include "lanes.glsl"

layout(constant_id = 10) const int OPERATION = SUM;
layout(constant_id = 11) const bool IS_MEAN = false;
layout(constant_id = 12) const bool IS_WEIGHTED = false;

INPUT(0, table)
INTEGERS(1, bounds)  // as segment_bounds.comp writes them
INPUT(2, weights)
OUTPUT(3, y)

void main() {
    int segment = line_index();
    const int column = 4 * peel(segment, ceil_div(width, 4)), valid = segment < segments ? width - column : 0;
    const int first = get_bounds(min(segment, segments)), last = get_bounds(min(segment + 1, segments));
    vec4 total = neutral(OPERATION);
    for (int entry = first + lane(); entry < last; entry += LANES) {
        const vec4 row = load_table(get_bounds(segments + 1 + entry) * width + column, valid);
        total = combine(OPERATION, total, IS_WEIGHTED ? row * get_weights(entry) : row);
    }
    total = across_lanes(OPERATION, total);
    const vec4 y = last == first ? vec4(0.0) : IS_MEAN ? quotient(total, vec4(last - first)) : total;
    if (lane() == 0) store_y(segment * y_pitch + column, valid, y);
}
