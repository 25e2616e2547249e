#version 450
#extension GL_GOOGLE_include_directive : require
// A copy in which x is contiguous along the last axis but one, and y along the last. Tiles turn in shared memory,
// so that both sides are touched in order.

#include "strided.glsl"

const int TILE = 32, ROWS = RANK - 2, COLUMNS = RANK - 1;

shared Scalar tile[TILE][TILE + 1];  // the odd pitch spreads a column over the banks

void main() {
    int index = group_index();
    const int column = TILE * peel(index, ceil_div(sizes[COLUMNS], TILE));
    const int row = TILE * peel(index, ceil_div(sizes[ROWS], TILE));
    ivec2 at;
    locate(index, RANK - 2, at);

    const int near = local_index() % TILE;
    for (int far = local_index() / TILE; far < TILE; far += THREADS / TILE)
        if (row + near < sizes[ROWS] && column + far < sizes[COLUMNS])
            tile[far][near] = get_x(at.x + row + near + (column + far) * x_strides[COLUMNS]);
    barrier();
    for (int far = local_index() / TILE; far < TILE; far += THREADS / TILE)
        if (row + far < sizes[ROWS] && column + near < sizes[COLUMNS])
            set_y(at.y + (row + far) * y_strides[ROWS] + column + near, tile[near][far]);
}
