#version 450
#extension GL_GOOGLE_include_directive : require
// The second pass of a product whose depth was cut: x holds the sums of each part.

#include "product.glsl"

void main() {
    int index = thread_index();
    const int column = 4 * peel(index, ceil_div(columns, 4)), row = peel(index, rows);
    if (index >= batches) return;
    const Job job = Job(ivec2(index / inner_batches, index % inner_batches), 0, 0, 0, 0, 0);
    Quad sum = Quad(0);
    for (int part = 0; part * part_depth < depth; part++) sum += load_x(AT(x_strides, job, part * rows + row) + column, 4);
    store_result(job, row, column, sum);
}
