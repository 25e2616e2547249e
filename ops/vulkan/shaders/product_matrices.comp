#version 450
#extension GL_GOOGLE_include_directive : require
// A product of float16 matrices on matrix hardware, with float32 sums. Four subgroups each take a quarter of a tile.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#pragma use_vulkan_memory_model

#include "product.glsl"

layout(constant_id = 10) const int M = 16;  // the device multiplies [M, K] by [K, N]
layout(constant_id = 11) const int N = 16;
layout(constant_id = 12) const int K = 16;

const int TILE = 64, QUARTER = TILE / 2, SLICE = 32;
const int DOWN = QUARTER / M, ACROSS = QUARTER / N;
const int FETCHES = TILE * SLICE / 4 / THREADS;
const int LEFT_PITCH = SLICE / 4 + 2, RIGHT_PITCH = TILE / 4 + 2;  // rows stay 16-byte aligned, in different banks

#define Left coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor

shared f16vec4 left[TILE * LEFT_PITCH];
shared f16vec4 right[SLICE * RIGHT_PITCH];
shared vec4 results[M * N];  // one matrix for each subgroup

void main() {
    const Job job = find_job(TILE, TILE);
    const int subgroup = int(gl_SubgroupID), top = subgroup / 2 * QUARTER, side = subgroup % 2 * QUARTER;
    ivec4 fetched_rows[FETCHES];
    [[unroll]] for (int i = 0; i < FETCHES; i++)
        fetched_rows[i] = locate_row(job.row + (local_index() + i * THREADS) / (SLICE / 4));

    Sums sums[DOWN * ACROSS];
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0.0);

    for (int k = job.first; k < job.last; k += SLICE) {
        [[unroll]] for (int i = 0; i < FETCHES; i++) {
            int row = local_index() + i * THREADS, level = row;
            const int left_quad = peel(row, SLICE / 4), right_quad = peel(level, TILE / 4);
            left[row * LEFT_PITCH + left_quad] = f16vec4(load_left(job, fetched_rows[i], k + 4 * left_quad));
            right[level * RIGHT_PITCH + right_quad] = f16vec4(load_right(job, k + level, job.column + 4 * right_quad));
        }
        barrier();
        [[unroll]] for (int level = 0; level < SLICE; level += K) {
            Right b[ACROSS];
            [[unroll]] for (int c = 0; c < ACROSS; c++)
                coopMatLoad(b[c], right, level * RIGHT_PITCH + (side + c * N) / 4, RIGHT_PITCH, ROW_MAJOR);
            [[unroll]] for (int r = 0; r < DOWN; r++) {
                Left a;
                coopMatLoad(a, left, (top + r * M) * LEFT_PITCH + level / 4, LEFT_PITCH, ROW_MAJOR);
                [[unroll]] for (int c = 0; c < ACROSS; c++)
                    sums[r * ACROSS + c] = coopMatMulAdd(a, b[c], sums[r * ACROSS + c]);
            }
        }
        barrier();
    }

    // Which thread holds which sum is the device's secret, so they reach the epilogue through shared memory.
    const int quads = M * N / 4, own = subgroup * quads;
    [[unroll]] for (int i = 0; i < DOWN * ACROSS; i++) {
        coopMatStore(sums[i], results, own, N / 4, ROW_MAJOR);
        barrier();
        for (int cell = int(gl_SubgroupInvocationID); cell < quads; cell += THREADS / 4) {
            const int row = top + i / ACROSS * M + cell / (N / 4), column = side + i % ACROSS * N + 4 * (cell % (N / 4));
            store_result(job, job.row + row, job.column + column, results[own + cell]);
        }
        barrier();
    }
}
