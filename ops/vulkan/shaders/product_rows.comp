#version 450
#extension GL_GOOGLE_include_directive : require
// A matrix product with very few rows, whose cost is reading w once. Threads share out the depth.

#include "product.glsl"

layout(constant_id = 10) const int TILE_ROWS = 1;
layout(constant_id = 11) const int TILE_QUADS = 16;
const int LANES = THREADS / TILE_QUADS;

shared Quad shares[TILE_ROWS * THREADS];

void main() {
    const Job job = find_job(TILE_ROWS, 4 * TILE_QUADS);
    const int quad = local_index() % TILE_QUADS, lane = local_index() / TILE_QUADS, column = job.column + 4 * quad;

    Quad sums[TILE_ROWS];
    [[unroll]] for (int r = 0; r < TILE_ROWS; r++) sums[r] = Quad(0);
    for (int k = job.first + 4 * lane; k < job.last; k += 4 * LANES) {
        Quad b[4];
        [[unroll]] for (int i = 0; i < 4; i++) b[i] = load_right(job, k + i, column);
        [[unroll]] for (int r = 0; r < TILE_ROWS; r++) {
            const Quad a = load_left(job, locate_row(job.row + r), k);
            sums[r] += b[0] * a.x + b[1] * a.y + b[2] * a.z + b[3] * a.w;
        }
    }

    [[unroll]] for (int r = 0; r < TILE_ROWS; r++) shares[r * THREADS + local_index()] = sums[r];
    barrier();
    if (lane >= TILE_ROWS) return;
    Quad sum = Quad(0);
    [[unroll]] for (int i = 0; i < LANES; i++) sum += shares[lane * THREADS + i * TILE_QUADS + quad];
    store_result(job, job.row + lane, column, sum);
}
