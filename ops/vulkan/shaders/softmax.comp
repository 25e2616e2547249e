#version 450
#extension GL_GOOGLE_include_directive : require
// exp(x), scaled to sum to one along each line.

#include "lines.glsl"

void main() {
    const Line line = find_line();
    vec4 peak = neutral(MAX), sum = vec4(0.0);
    FOR_EACH_QUAD(line, quad) peak = accumulate(MAX, peak, line, quad, load_quad(line, quad));
    peak = across_line(MAX, peak);
    FOR_EACH_QUAD(line, quad) sum = accumulate(SUM, sum, line, quad, exponential(load_quad(line, quad) - peak));
    sum = across_line(SUM, sum);
    FOR_EACH_QUAD(line, quad) store_quad(line, quad, exponential(load_quad(line, quad) - peak) / sum);
}
