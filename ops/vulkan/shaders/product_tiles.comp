#version 450
#extension GL_GOOGLE_include_directive : require
// A matrix product in tiles. Slices of x and w pass through shared memory, and each thread keeps a block of sums in
// registers. The next slices are fetched while the current ones are multiplied.

#include "product.glsl"

layout(constant_id = 10) const int TILE_ROWS = 64;
layout(constant_id = 11) const int TILE_QUADS = 16;  // the tile's columns, in fours
layout(constant_id = 12) const int BLOCK_ROWS = 4;
layout(constant_id = 13) const int BLOCK_QUADS = 1;

const int SLICE = 16, SLICE_QUADS = SLICE / 4;
// Threads form a grid, and their blocks interleave, so that neighbours touch neighbouring memory.
const int THREADS_ACROSS = TILE_QUADS / BLOCK_QUADS, THREADS_DOWN = TILE_ROWS / BLOCK_ROWS;
const int LEFT_FETCHES = (TILE_ROWS * SLICE_QUADS + THREADS - 1) / THREADS;
const int RIGHT_FETCHES = (SLICE * TILE_QUADS + THREADS - 1) / THREADS;
const int LEFT_PITCH = SLICE_QUADS + 1;  // odd, which spreads rows over the banks

shared Quad left[TILE_ROWS * LEFT_PITCH];
shared Quad right[SLICE * TILE_QUADS];

Job job;
ivec4 fetched_rows[LEFT_FETCHES];
Quad next_left[LEFT_FETCHES], next_right[RIGHT_FETCHES];

void fetch(int k) {
    [[unroll]] for (int i = 0; i < LEFT_FETCHES; i++)
        next_left[i] = load_left(job, fetched_rows[i], k + 4 * (local_index() % SLICE_QUADS));
    [[unroll]] for (int i = 0; i < RIGHT_FETCHES; i++) {
        const int cell = local_index() + i * THREADS;
        next_right[i] = load_right(job, k + cell / TILE_QUADS, job.column + 4 * (cell % TILE_QUADS));
    }
}

void share() {
    [[unroll]] for (int i = 0; i < LEFT_FETCHES; i++) {
        const int cell = local_index() + i * THREADS;
        if (cell < TILE_ROWS * SLICE_QUADS) left[cell / SLICE_QUADS * LEFT_PITCH + cell % SLICE_QUADS] = next_left[i];
    }
    [[unroll]] for (int i = 0; i < RIGHT_FETCHES; i++) {
        const int cell = local_index() + i * THREADS;
        if (cell < SLICE * TILE_QUADS) right[cell] = next_right[i];
    }
}

void main() {
    job = find_job(TILE_ROWS, 4 * TILE_QUADS);
    const int across = local_index() % THREADS_ACROSS, down = local_index() / THREADS_ACROSS;
    [[unroll]] for (int i = 0; i < LEFT_FETCHES; i++)
        fetched_rows[i] = locate_row(job.row + (local_index() + i * THREADS) / SLICE_QUADS);

    Quad sums[BLOCK_ROWS * BLOCK_QUADS];
    [[unroll]] for (int i = 0; i < BLOCK_ROWS * BLOCK_QUADS; i++) sums[i] = Quad(0);

    fetch(job.first);
    for (int k = job.first; k < job.last; k += SLICE) {
        share();
        barrier();
        fetch(k + SLICE);
        [[unroll]] for (int quad = 0; quad < SLICE_QUADS; quad++) {
            Quad b[4 * BLOCK_QUADS];
            [[unroll]] for (int i = 0; i < 4 * BLOCK_QUADS; i++)
                b[i] = right[(4 * quad + i % 4) * TILE_QUADS + across + i / 4 * THREADS_ACROSS];
            [[unroll]] for (int r = 0; r < BLOCK_ROWS; r++) {
                const Quad a = left[(down + r * THREADS_DOWN) * LEFT_PITCH + quad];
                [[unroll]] for (int i = 0; i < 4 * BLOCK_QUADS; i++)
                    sums[r * BLOCK_QUADS + i / 4] = MULTIPLY_ADD(Quad(a[i % 4]), b[i], sums[r * BLOCK_QUADS + i / 4]);
            }
        }
        barrier();
    }

    [[unroll]] for (int i = 0; i < BLOCK_ROWS * BLOCK_QUADS; i++) {
        const int row = down + i / BLOCK_QUADS * THREADS_DOWN, quad = across + i % BLOCK_QUADS * THREADS_ACROSS;
        store_result(job, job.row + row, job.column + 4 * quad, sums[i]);
    }
}
