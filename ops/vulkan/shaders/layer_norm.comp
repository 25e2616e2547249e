#version 450
#extension GL_GOOGLE_include_directive : require
// Standardizes each row, then scales and shifts it.

#include "lines.glsl"

layout(constant_id = 10) const bool IS_CENTERED = true;
layout(constant_id = 11) const bool HAS_SCALE = true;
layout(constant_id = 12) const bool HAS_BIAS = true;

INPUT(1, scale)
INPUT(2, bias)

void main() {
    const Line line = find_line();
    vec4 mean = vec4(0.0), variance = vec4(0.0);
    if (IS_CENTERED) {
        FOR_EACH_QUAD(line, quad) mean += load_quad(line, quad);
        mean = quotient(across_line(SUM, mean), vec4(extent));
    }
    FOR_EACH_QUAD(line, quad) {
        const vec4 deviation = load_quad(line, quad) - mean;
        variance = accumulate(SUM, variance, line, quad, deviation * deviation);
    }
    const vec4 gain = inversesqrt(across_line(SUM, variance) / float(extent) + epsilon);
    FOR_EACH_QUAD(line, quad) {
        vec4 y = (load_quad(line, quad) - mean) * gain;
        if (HAS_SCALE) y *= load_scale(4 * quad, quad_size(line, quad));
        if (HAS_BIAS) y += load_bias(4 * quad, quad_size(line, quad));
        store_quad(line, quad, y);
    }
}
