// Several threads, the lanes, share one line of work, and a workgroup takes as many lines as it has threads for.

#include "functions.glsl"
#include "arithmetic.glsl"

layout(constant_id = 3) const int LANES = 1;
layout(constant_id = 4) const bool LINES_ARE_ROWS = true;  // then lanes are neighbours; otherwise lines are
const int LINES = THREADS / LANES, LANE_DISTANCE = LINES_ARE_ROWS ? 1 : LINES;

int lane() { return LINES_ARE_ROWS ? local_index() % LANES : local_index() / LINES; }
int line_index() { return group_index() * LINES + (LINES_ARE_ROWS ? local_index() / LANES : local_index() % LINES); }

const int SUM = 0, MAX = 1, MIN = 2;

vec4 neutral(int op) { return vec4(op == MAX ? -INFINITY : op == MIN ? INFINITY : 0.0); }
vec4 combine(int op, vec4 a, vec4 b) { return op == MAX ? maximum(a, b) : op == MIN ? minimum(a, b) : a + b; }

shared vec4 shares[THREADS];

// The values of a line's lanes, combined. The whole workgroup must call this.
vec4 across_lanes(int op, vec4 value) {
    if (LANES == 1) return value;
    shares[local_index()] = value;
    barrier();
    [[unroll]] for (int left = LANES / 2; left > 0; left /= 2) {
        if (lane() < left)
            shares[local_index()] = combine(op, shares[local_index()], shares[local_index() + left * LANE_DISTANCE]);
        barrier();
    }
    value = shares[local_index() - lane() * LANE_DISTANCE];
    barrier();
    return value;
}
