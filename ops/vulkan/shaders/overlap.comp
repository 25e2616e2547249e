#version 450
#extension GL_GOOGLE_include_directive : require
// The second pass of a transposed convolution. x[group, input pixel, tap, channel] holds what each input pixel adds
// through each tap, and an output pixel sums those that fall on it.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int images, groups, channels, residual_pitch, y_pitch;  // channels per group
    int sizes[3], counts[3];
    float attrs[2];
};

#include "tensors.glsl"
#include "epilogue.glsl"
#include "window.glsl"

void main() {
    int pixel = thread_index();
    const int pitch = 4 * ceil_div(channels, 4), channel = 4 * peel(pixel, pitch / 4), group = peel(pixel, groups);
    int image = pixel;
    const ivec3 position = peel_pixel(image) + AXES(HEAD);
    if (image >= images) return;

    Quad sum = Quad(0);
    for (int tap = 0; tap < TAPS; tap++) {
        const ivec3 corner = position - tap_offset(tap), cell = corner / AXES(STRIDE);
        if (cell * AXES(STRIDE) == corner && is_on_input(cell))
            sum += load_x((input_pixel(group * images + image, cell) * TAPS + tap) * pitch + channel, 4);
    }
    const int valid = channels - channel, column = group * channels + channel;
    const Quad y = finished(sum, VECTOR_ROWS * group * pitch + channel, pitch, pixel * residual_pitch + column, valid);
    store_y(pixel * y_pitch + column, valid, y);
}
