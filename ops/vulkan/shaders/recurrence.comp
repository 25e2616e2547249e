#version 450
#extension GL_GOOGLE_include_directive : require
// Some steps of a recurrent layer. A workgroup takes one sequence on one side, and its threads share the units.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int steps, batch, sides, backwards;  // a bit for each side
    int first, last;                     // of the steps, in the order in which they are taken
};

#include "tensors.glsl"
#include "functions.glsl"

layout(constant_id = 10) const int UNITS = 1;
layout(constant_id = 11) const int GATES = 1;
layout(constant_id = 12) const bool RESETS_FIRST = false;

INPUT(0, x)
INPUT(1, weights)  // [side, UNITS + 1, gate, unit], with the bias as the last row
INTEGERS(2, lengths)
layout(binding = 3) buffer Tape { float tape[]; };  // [steps + 2, batch, side, unit]: the outputs, then h and c

#define TAPE(row) tape[offsets[3] + ((row) * batch * sides + group_index()) * UNITS + unit]
#define FOR_EACH_UNIT for (int unit = local_index(); unit < UNITS; unit += THREADS)

shared float h[UNITS], reset_h[UNITS];

// One element for each gate.
vec4 weights_at(int row, int unit) {
    vec4 w = vec4(0.0);
    const int at = (group_index() % sides * (UNITS + 1) + row) * GATES * UNITS + unit;
    [[unroll]] for (int gate = 0; gate < GATES; gate++) w[gate] = get_weights(at + gate * UNITS);
    return w;
}

vec4 inputs_at(int step, int unit) {
    vec4 given = vec4(0.0);
    const int at = (step * batch * sides + group_index()) * GATES * UNITS + unit;
    [[unroll]] for (int gate = 0; gate < GATES; gate++) given[gate] = get_x(at + gate * UNITS);
    return given;
}

float reset_gate(int step, int unit) {
    float sum = weights_at(UNITS, unit).y;
    for (int k = 0; k < UNITS; k++) sum += h[k] * weights_at(k, unit).y;
    return sigmoid(inputs_at(step, unit) + sum).y;
}

// The new h. An LSTM's c is updated in place.
float next_state(int step, int unit) {
    vec4 recalled = weights_at(UNITS, unit);
    for (int k = 0; k < UNITS; k++) recalled += vec4(h[k], h[k], RESETS_FIRST ? reset_h[k] : h[k], h[k]) * weights_at(k, unit);
    const vec4 given = inputs_at(step, unit), gates = sigmoid(given + recalled), news = hyperbolic_tangent(given + recalled);
    if (GATES == 1) return news.x;
    if (GATES == 3) {
        const float candidate = RESETS_FIRST ? news.z : hyperbolic_tangent(given + gates.y * recalled).z;
        return (1.0 - gates.x) * candidate + gates.x * h[unit];
    }
    TAPE(steps + 1) = gates.z * TAPE(steps + 1) + gates.x * news.w;
    return gates.y * hyperbolic_tangent(vec4(TAPE(steps + 1))).x;
}

void main() {
    const int side = group_index() % sides, own_steps = get_lengths(group_index() / sides);
    for (int taken = first; taken < last; taken++) {
        const int step = HAS_BIT(backwards, side) ? steps - 1 - taken : taken;
        FOR_EACH_UNIT h[unit] = TAPE(steps);
        barrier();
        if (RESETS_FIRST) {
            FOR_EACH_UNIT reset_h[unit] = reset_gate(step, unit) * h[unit];
            barrier();
        }
        FOR_EACH_UNIT {
            if (step < own_steps) TAPE(steps) = next_state(step, unit);
            TAPE(step) = step < own_steps ? TAPE(steps) : 0.0;
        }
        barrier();
    }
}
