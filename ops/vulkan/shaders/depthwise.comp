#version 450
#extension GL_GOOGLE_include_directive : require
// A convolution in which each channel has a filter of its own. A thread computes four channels of a few neighbouring
// pixels, and loads each input cell that they share once.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int images, channels, x_pitch, w_pitch, residual_pitch, y_pitch;
    int sizes[3], counts[3];
    float attrs[2];
};

#include "tensors.glsl"
#include "epilogue.glsl"
#include "window.glsl"

layout(constant_id = 10) const int PIXELS = 4;
const int SPAN = (PIXELS - 1) * STRIDE_X + (KERNEL_X - 1) * DILATION_X + 1;

void main() {
    int index = thread_index();
    const int channel = 4 * peel(index, ceil_div(channels, 4)), valid = channels - channel;
    const int first = PIXELS * peel(index, ceil_div(counts[2], PIXELS));
    const int pixel = index * counts[2] + first;
    int image = pixel;
    const ivec3 corner = window_corner(peel_pixel(image));
    if (image >= images) return;

    Quad sums[PIXELS];
    [[unroll]] for (int p = 0; p < PIXELS; p++) sums[p] = Quad(0);
    for (int tap = 0; tap < TAPS; tap += KERNEL_X) {
        Quad weights[KERNEL_X];
        [[unroll]] for (int i = 0; i < KERNEL_X; i++) weights[i] = load_weights(0, w_pitch, TAPS, tap + i, channel, 4);
        [[unroll]] for (int column = 0; column < SPAN; column++) {
            const ivec3 cell = corner + tap_offset(tap) + ivec3(0, 0, column);
            const Quad v = load_centred(input_pixel(image, cell) * x_pitch + channel, is_on_input(cell) ? valid : 0);
            [[unroll]] for (int p = 0; p < PIXELS; p++) {
                const int reach = column - p * STRIDE_X, i = reach / DILATION_X;
                if (reach >= 0 && i < KERNEL_X && i * DILATION_X == reach) sums[p] = MULTIPLY_ADD(v, weights[i], sums[p]);
            }
        }
    }

    [[unroll]] for (int p = 0; p < PIXELS; p++) {
        if (first + p >= counts[2]) continue;
        const int residual_at = (pixel + p) * residual_pitch + channel;
        const Quad y = finished(sums[p], BIAS_ROW(TAPS) * w_pitch + channel, w_pitch, residual_at, valid);
        store_y((pixel + p) * y_pitch + channel, valid, y);
    }
}
