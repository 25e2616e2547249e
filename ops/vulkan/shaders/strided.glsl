// What the copies between two strided views of one shape share.

const int RANK = 6;

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int sizes[RANK], x_strides[RANK], y_strides[RANK];
};

#include "tensors.glsl"

INPUT(0, x)
OUTPUT(3, y)

// Where position `index` of the first `axes` axes lies in x and in y. False if it is beyond their end.
bool locate(int index, int axes, out ivec2 at) {
    at = ivec2(0);
    [[unroll]] for (int axis = axes - 1; axis >= 0; axis--)
        if (sizes[axis] > 1) at += peel(index, sizes[axis]) * ivec2(x_strides[axis], y_strides[axis]);
    return index == 0;
}
