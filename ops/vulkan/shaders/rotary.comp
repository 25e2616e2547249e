#version 450
#extension GL_GOOGLE_include_directive : require
// Turns the pairs among the first `width` features of x[batch, heads, positions, features].

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int batch, heads, positions, features, width;
    int x_strides[3], y_strides[3], table_strides[2];
};

#include "tensors.glsl"

layout(constant_id = 10) const bool IS_INTERLEAVED = false;

INPUT(0, x)
INPUT(1, cosines)
INPUT(2, sines)
OUTPUT(3, y)

void main() {
    int sequence = thread_index();
    const int feature = peel(sequence, features), head = peel(sequence, heads), position = peel(sequence, positions);
    if (sequence >= batch) return;
    const int x_at = sequence * x_strides[0] + head * x_strides[1] + position * x_strides[2] + feature;
    float result = get_x(x_at);
    if (feature < width) {
        const int angle = sequence * table_strides[0] + position * table_strides[1] + feature;
        const int apart = IS_INTERLEAVED ? 1 : width / 2;
        const float turned = (feature / apart & 1) == 0 ? -get_x(x_at + apart) : get_x(x_at - apart);
        result = result * get_cosines(angle) + turned * get_sines(angle);
    }
    set_y(sequence * y_strides[0] + head * y_strides[1] + position * y_strides[2] + feature, result);
}
