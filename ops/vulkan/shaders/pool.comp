#version 450
#extension GL_GOOGLE_include_directive : require
// The maximum, the sum or the average of each window, for four channels at a time.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int images, channels, x_pitch, y_pitch;
    int sizes[3], counts[3];
    float initial;
};

#define TAKES_INTEGERS
#include "tensors.glsl"
#include "functions.glsl"
#include "arithmetic.glsl"
#include "window.glsl"

layout(constant_id = 10) const bool IS_SUM = false;
layout(constant_id = 11) const bool IS_AVERAGE = false;

INPUT(0, x)
INTEGERS(1, counted)  // how many cells each window counts along the first axis, then the second, then the third
OUTPUT(3, y)

void main() {
    int pixel = thread_index();
    const int channel = 4 * peel(pixel, ceil_div(channels, 4)), valid = channels - channel;
    int image = pixel;
    const ivec3 position = peel_pixel(image);
    if (image >= images) return;

    vec4 y = vec4(initial);
    for (int tap = 0; tap < TAPS; tap++) {
        const ivec3 cell = window_corner(position) + tap_offset(tap);
        if (!is_on_input(cell)) continue;
        const vec4 v = load_x(input_pixel(image, cell) * x_pitch + channel, valid);
        y = IS_SUM ? y + v : maximum(y, v);
    }
    if (IS_AVERAGE) {
        const ivec3 at = position + ivec3(0, counts[0], counts[0] + counts[1]);
        y = quotient(y, vec4(get_counted(at.x) * get_counted(at.y) * get_counted(at.z)));
    }
    store_y(pixel * y_pitch + channel, valid, y);
}
