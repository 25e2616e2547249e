#version 450
#extension GL_GOOGLE_include_directive : require
// Fills y[*sizes, inner] from positions of x that a table gives for each axis: pads, shuffles, nearest neighbours.

const int RANK = 8;

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int sizes[RANK], x_strides[RANK];
    int tables[RANK];  // where each axis's sources begin, or -1 if it keeps its positions
    int inner, fill_bits;
};

#include "tensors.glsl"

INPUT(0, x)
INTEGERS(1, sources)  // -1 stands for the fill
OUTPUT(3, y)

#ifdef WORDS
#define FILL fill_bits
#else
#define FILL intBitsToFloat(fill_bits)
#endif

void main() {
    int index = thread_index();
    const int column = 4 * peel(index, ceil_div(inner, 4)), y_at = index * inner + column;
    int x_at = column;
    bool is_fill = false;
    [[unroll]] for (int axis = RANK - 1; axis >= 0; axis--) {
        const int position = sizes[axis] == 1 ? 0 : peel(index, sizes[axis]);
        const int source = tables[axis] < 0 ? position : get_sources(tables[axis] + position);
        is_fill = is_fill || source < 0;
        x_at += source * x_strides[axis];
    }
    if (index == 0) store_y(y_at, inner - column, is_fill ? Quad(FILL) : load_x(x_at, inner - column));
}
