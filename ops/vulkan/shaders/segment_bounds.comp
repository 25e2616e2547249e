#version 450
#extension GL_GOOGLE_include_directive : require
// Checks the lengths and indices of an embedding sum, and writes where each segment starts, where the last one ends,
// and each entry's row. What it writes is safe to follow even if the data is bad.
// The first workgroup adds up the lengths, and the others take the indices.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int segments, entries, table_rows;
};

#include "tensors.glsl"

layout(constant_id = 10) const int LENGTH_WORDS = 1;
layout(constant_id = 11) const int INDEX_WORDS = 2;  // 0 if entry i is row i

const int BAD_INDEX = 1, BAD_LENGTH = 2, BAD_TOTAL = 3;

WIDE_INTEGERS(0, lengths)
WIDE_INTEGERS(1, indices)
REPORT(2)
OUTPUT(3, y)

shared int totals[THREADS];

// Sums stop growing at a number that no count of entries reaches, and so cannot overflow.
int capped_sum(int a, int b) { return min(a + b, 0x3fffffff); }

int checked_length(int segment) {
    const ivec2 count = get_wide_lengths(segment, LENGTH_WORDS);
    if (is_within(count, 0, 0x3fffffff)) return count.x;
    report(BAD_LENGTH, count);
    return 0;
}

void add_up_lengths() {
    const int share = ceil_div(segments, THREADS), first = local_index() * share, last = min(first + share, segments);
    int total = 0;
    for (int segment = first; segment < last; segment++) total = capped_sum(total, checked_length(segment));
    totals[local_index()] = total;
    barrier();
    [[unroll]] for (int reach = 1; reach < THREADS; reach *= 2) {
        if (local_index() >= reach) total = capped_sum(total, totals[local_index() - reach]);
        barrier();
        totals[local_index()] = total;
        barrier();
    }
    int start = local_index() > 0 ? totals[local_index() - 1] : 0;
    for (int segment = first; segment < last; segment++) {
        set_y(segment, min(start, entries));
        start = capped_sum(start, checked_length(segment));
    }
    if (local_index() == THREADS - 1) {
        set_y(segments, min(total, entries));
        if (total != entries) report(BAD_TOTAL, ivec2(total, 0));
    }
}

void main() {
    const int entry = thread_index() - THREADS;
    if (group_index() == 0) {
        add_up_lengths();
    } else if (entry < entries) {
        const ivec2 row = INDEX_WORDS == 0 ? ivec2(entry, 0) : get_wide_indices(entry, INDEX_WORDS);
        const bool is_good = is_within(row, 0, table_rows);
        if (!is_good) report(BAD_INDEX, row);
        set_y(segments + 1 + entry, is_good ? row.x : 0);
    }
}
