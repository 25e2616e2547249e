// What the matrix products share: y[rows, columns] = x[rows, depth] * w[depth, columns], for two batch axes.
//
// In a convolution, row i of x is the window of output pixel i, which is gathered as it is loaded.
// A long depth is cut into parts for separate workgroups. Each stores its sums, and sum_parts.comp adds them.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int batches, inner_batches, rows, columns, depth, part_depth;
    int x_strides[3], w_strides[3], residual_strides[3], y_strides[3];  // of the batch axes, then of rows
    int sizes[3], counts[3];
    float scale, attrs[2];
};

#include "tensors.glsl"
#include "epilogue.glsl"
#include "window.glsl"

layout(constant_id = 6) const bool IS_CONVOLUTION = false;

// One workgroup's share: a tile of the result, summed over the depths from `first` up to `last`.
struct Job {
    ivec2 batch;
    int row, column, first, last, part;
};

#define AT(strides, job, row) (job.batch.x * strides[0] + job.batch.y * strides[1] + (row) * strides[2])

Job find_job(int tile_rows, int tile_columns) {
    Job job;
    int index = group_index();
    job.column = peel(index, ceil_div(columns, tile_columns)) * tile_columns;
    job.row = peel(index, ceil_div(rows, tile_rows)) * tile_rows;
    job.part = peel(index, ceil_div(depth, part_depth));
    job.first = job.part * part_depth;
    job.last = min(job.first + part_depth, depth);
    job.batch = ivec2(index / inner_batches, index % inner_batches);
    return job;
}

// For load_left: a window's corner and its image, or just the row. Rows beyond the last repeat it.
ivec4 locate_row(int row) {
    row = min(row, rows - 1);
    const ivec3 corner = IS_CONVOLUTION ? window_corner(peel_pixel(row)) : ivec3(0);
    return ivec4(corner, row);
}

// Where element k of a window lies in x, or -1 if that is on the padding.
int window_element(Job job, ivec4 row, int k) {
    const int channel = peel(k, depth / TAPS);
    const ivec3 cell = row.xyz + tap_offset(k);
    return is_on_input(cell) ? AT(x_strides, job, input_pixel(row.w, cell)) + channel : -1;
}

// Elements k to k + 3 of a row of x.
Quad load_left(Job job, ivec4 row, int k) {
    const int valid = job.last - k;
    if (!IS_CONVOLUTION) return load_centred(AT(x_strides, job, row.w) + k, valid);
    if (HAS_BIT(VECTORIZED, 0)) {
        const int at = window_element(job, row, k);
        return load_centred(at, at < 0 ? 0 : valid);
    }
    Quad v = Quad(0);
    [[unroll]] for (int i = 0; i < 4; i++) {
        const int at = window_element(job, row, k + i);
        if (at >= 0 && i < valid) v[i] = CENTRED(get_x(at));
    }
    return v;
}

// Four columns of row k of w.
Quad load_right(Job job, int k, int column) {
    return load_weights(AT(w_strides, job, 0), w_strides[2], depth, k, column, k < job.last ? columns - column : 0);
}

// The sums of a part go below those of the part before.
void store_result(Job job, int row, int column, Quad sum) {
    if (row >= rows || column >= columns) return;
    const int valid = columns - column, bias_at = AT(w_strides, job, BIAS_ROW(depth)) + column;
    const Quad y = finished(sum * Scalar(scale), bias_at, w_strides[2], AT(residual_strides, job, row) + column, valid);
    store_y(AT(y_strides, job, job.part * rows + row) + column, valid, y);
}
