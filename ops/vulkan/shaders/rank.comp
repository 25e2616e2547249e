#version 450
#extension GL_GOOGLE_include_directive : require
// The k first elements of each line of x[outer, extent, inner] by size, and their indices. Each round, the lanes look
// for the best element that comes after the last round's. Of equal ones, the first wins; NaN beats all.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int outer, extent, inner, k;
};

#include "tensors.glsl"
#include "lanes.glsl"

layout(constant_id = 10) const bool IS_FALLING = true;

INPUT(0, x)
OUTPUT(2, values)
VIEW(3, writeonly, int, index_words)

shared ivec2 entries[THREADS];  // each a key and an index
const ivec2 NONE = ivec2(-0x7fffffff, -1);

int key_of(float x) {
    const int bits = floatBitsToInt(x), magnitude = bits & 0x7fffffff;
    return magnitude > 0x7f800000 ? 0x7f800001 : (bits >= 0) == IS_FALLING ? magnitude : -magnitude;
}

bool beats(ivec2 a, ivec2 b) { return a.x > b.x || (a.x == b.x && a.y < b.y); }

ivec2 best_of_lanes(ivec2 entry) {
    entries[local_index()] = entry;
    barrier();
    [[unroll]] for (int left = LANES / 2; left > 0; left /= 2) {
        const int other = local_index() + left * LANE_DISTANCE;
        if (lane() < left && beats(entries[other], entries[local_index()])) entries[local_index()] = entries[other];
        barrier();
    }
    entry = entries[local_index() - lane() * LANE_DISTANCE];
    barrier();
    return entry;
}

void main() {
    int row = line_index();
    const int column = peel(row, inner), at = row * extent * inner + column;
    ivec2 last = ivec2(0x7fffffff, 0);
    for (int place = 0; place < k; place++) {
        ivec2 best = NONE;
        for (int i = lane(); row < outer && i < extent; i += LANES) {
            const ivec2 entry = ivec2(key_of(get_x(at + i * inner)), i);
            if (beats(last, entry) && beats(entry, best)) best = entry;
        }
        last = best_of_lanes(best);
        if (row < outer && lane() == 0) {
            const int result = (row * k + place) * inner + column;
            set_values(result, last.y < 0 ? 0.0 : get_x(at + last.y * inner));
            index_words[offsets[3] + 2 * result] = last.y;
            index_words[offsets[3] + 2 * result + 1] = last.y >> 31;
        }
    }
}
