#version 450
#extension GL_GOOGLE_include_directive : require
// y[batch, groups, keys] is 1 where any of a group's queries reaches the key, and 0 elsewhere.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int batch, groups, members, keys;
    int batch_stride, query_stride;  // of reach[batch, query, 2]
};

#include "tensors.glsl"

WIDE_INTEGERS(1, reach)
OUTPUT(3, y)

int bound(int at) {
    const ivec2 number = get_wide_reach(at, 2);
    return is_within(number, 0, keys) ? number.x : number.y < 0 ? 0 : keys;
}

void main() {
    int sequence = thread_index();
    const int column = 4 * peel(sequence, ceil_div(keys, 4)), y_at = sequence * keys + column;
    const int first_query = members * peel(sequence, groups);
    if (sequence >= batch) return;
    const ivec4 own = column + ivec4(0, 1, 2, 3);
    vec4 seen = vec4(0.0);
    for (int query = first_query; query < first_query + members; query++) {
        const int at = sequence * batch_stride + query * query_stride;
        seen = max(seen, vec4(greaterThanEqual(own, ivec4(bound(at)))) * vec4(lessThan(own, ivec4(bound(at + 1)))));
    }
    store_y(y_at, keys - column, seen);
}
