#version 450
#extension GL_GOOGLE_include_directive : require
// The sum, maximum or minimum of each line, over `divisor`.

#include "lines.glsl"

layout(constant_id = 10) const int OPERATION = SUM;
layout(constant_id = 11) const bool OF_SQUARED_DEVIATIONS = false;

INPUT(1, means)  // [outer, inner]

void main() {
    const Line line = find_line();
    vec4 mean = OF_SQUARED_DEVIATIONS ? load_means(line.outer * inner + line.column, line.width) : vec4(0.0);
    if (LINES_ARE_ROWS) mean = mean.xxxx;
    vec4 total = neutral(OPERATION);
    FOR_EACH_QUAD(line, quad) {
        const vec4 v = load_quad(line, quad);
        total = accumulate(OPERATION, total, line, quad, OF_SQUARED_DEVIATIONS ? (v - mean) * (v - mean) : v);
    }
    total = across_line(OPERATION, total);
    const int result = line.outer * ceil_div(extent, part_extent) + line.part;
    if (lane() == 0) store_y(result * inner + line.column, line.width, quotient(total, vec4(divisor)));
}
