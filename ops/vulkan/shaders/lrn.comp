#version 450
#extension GL_GOOGLE_include_directive : require
// Local response normalization along the middle axis of x[outer, channels, inner], or only its scale.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int count, channels, inner, before, after;  // all elements; the neighbours on each side
    float gain, bias, beta;
};

#include "tensors.glsl"
#include "functions.glsl"

layout(constant_id = 10) const bool SCALE_ONLY = false;

INPUT(0, x)
OUTPUT(3, y)

void main() {
    const int at = thread_index(), channel = at / inner % channels;
    if (at >= count) return;
    float squares = 0.0;
    for (int shift = -min(before, channel); shift <= min(after, channels - 1 - channel); shift++) {
        const float neighbour = get_x(at + shift * inner);
        squares += neighbour * neighbour;
    }
    const float scale = bias + gain * squares;
    set_y(at, SCALE_ONLY ? scale : get_x(at) * power(vec4(scale), vec4(-beta)).x);
}
