// What a layer does to its sums before storing them. The push block has `float attrs[2]` for the activation.

#include "activations.glsl"

layout(constant_id = 3) const bool HAS_BIAS = false;
layout(constant_id = 4) const bool HAS_RESIDUAL = false;
layout(constant_id = 5) const bool HAS_SLOPES = false;

INPUT(0, x)
INPUT(1, w)  // rows of weights, a row of biases and a row of slopes, each padded to a multiple of four
INPUT(2, residual)
OUTPUT(3, y)

vec4 finished(vec4 sum, int bias_at, int w_pitch, int residual_at, int valid) {
    if (HAS_BIAS) sum += load_w(bias_at, 4);
    if (HAS_RESIDUAL) sum += load_residual(residual_at, valid);
    const vec4 slopes = HAS_SLOPES ? load_w(bias_at + w_pitch, 4) : vec4(0.0);
    return map_Identity(sum, slopes, vec4(0.0), vec2(attrs[0], attrs[1]));
}
