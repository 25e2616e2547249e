#version 450
#extension GL_GOOGLE_include_directive : require
// A chain of elementwise ops on up to three broadcast inputs. The chain is fixed before the driver compiles it, so its
// values stay in registers.

const int RANK = 5, INPUTS = 3, MAX_LINKS = 12;

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int sizes[RANK];
    int strides[4 * (RANK - 1)];  // for each binding, of all axes but the last
};

#define TAKES_INTEGERS
#include "tensors.glsl"
#include "activations.glsl"
#include "arithmetic.glsl"
#include "trigonometry.glsl"

layout(constant_id = 3) const int USED = 1;      // how many of the inputs
layout(constant_id = 4) const int REPEATED = 0;  // a bit for each input that is broadcast along the last axis
layout(constant_id = 5) const int LENGTH = 1;

// A link has three operands, a byte each, and two attributes. Operands count inputs, then links.
#define LINK(n, code, first, second) \
    layout(constant_id = code) const int LINK_##n = 0; \
    layout(constant_id = first) const float FIRST_##n = 0.0; \
    layout(constant_id = second) const float SECOND_##n = 0.0;
LINK(0, 10, 11, 12) LINK(1, 13, 14, 15) LINK(2, 16, 17, 18) LINK(3, 19, 20, 21) LINK(4, 22, 23, 24) LINK(5, 25, 26, 27)
LINK(6, 28, 29, 30) LINK(7, 31, 32, 33) LINK(8, 34, 35, 36) LINK(9, 37, 38, 39) LINK(10, 40, 41, 42) LINK(11, 43, 44, 45)

INPUT(0, a)
INPUT(1, b)
INPUT(2, c)
OUTPUT(3, y)

// Booleans are 0.0 and 1.0.
MAP(Constant, vec4(attrs.x))
MAP(Add, added(a, b))
MAP(Sub, added(a, -b))
MAP(Mul, multiplied(a, b))
MAP(Div, quotient(a, b))
MAP(Max, maximum(a, b))
MAP(Min, minimum(a, b))
MAP(Pow, rounded_power(a, b))
MAP(Abs, abs(a))
MAP(Neg, -a)
MAP(Sign, choose(is_nan(a), a, sign(a)))
MAP(Round, roundEven(a))
MAP(Ceil, ceil(a))
MAP(Floor, floor(a))
MAP(Exp, exponential(a))
MAP(Log, logarithm(a))
MAP(Expm1, exp_minus_one(a))
MAP(Log1p, log_one_plus(a))
MAP(Sqrt, rounded_root(a))
MAP(Reciprocal, quotient(vec4(1.0), a))
MAP(Erf, error_function(a))
MAP(Softplus, softplus(a))
MAP(Softsign, a / (1.0 + abs(a)))
MAP(Elu, attrs.y * choose(below(a, 0.0), attrs.x * exp_minus_one(a), a))
MAP(Sin, sine(a))
MAP(Cos, cosine(a))
MAP(Tan, sine(a) / cosine(a))
MAP(Asin, angle_of(a, square_root((1.0 - a) * (1.0 + a))))
MAP(Acos, 2.0 * angle_of(square_root(1.0 - a), square_root(1.0 + a)))
MAP(Atan, angle_of(a, vec4(1.0)))
MAP(Sinh, hyperbolic_sine(a))
MAP(Cosh, hyperbolic_cosine(a))
MAP(Asinh, area_sine(a))
MAP(Acosh, area_cosine(a))
MAP(Atanh, area_tangent(a))
MAP(Equal, choose(is_nan(a), vec4(0.0), vec4(equal(a, b))))  // drivers may take x == x for granted
MAP(Less, vec4(lessThan(a, b)))
MAP(Greater, vec4(greaterThan(a, b)))
MAP(LessOrEqual, vec4(lessThanEqual(a, b)))
MAP(GreaterOrEqual, vec4(greaterThanEqual(a, b)))
MAP(Not, vec4(is(a, 0.0)))
MAP(And, a * b)
MAP(Or, max(a, b))
MAP(Xor, abs(a - b))
MAP(Where, choose(is(a, 0.0), c, b))
MAP(Centre, multiplied(added(a, vec4(-attrs.x)), vec4(attrs.y)))
MAP(Quantize, quantized(a, b, attrs.x, attrs.y))

#define LOAD(slot, x) \
    if (slot < USED) values[slot] = HAS_BIT(REPEATED, slot) ? vec4(get_##x(at[slot])) : load_##x(at[slot] + column, valid);

#define OPERAND(n, position) values[(LINK_##n >> 8 * position) & 255]
#define RUN(n) \
    if (n < LENGTH) \
        values[INPUTS + n] = map_Identity(OPERAND(n, 0), OPERAND(n, 1), OPERAND(n, 2), vec2(FIRST_##n, SECOND_##n));

void main() {
    int index = thread_index();
    const int column = 4 * peel(index, ceil_div(sizes[RANK - 1], 4)), valid = sizes[RANK - 1] - column;
    ivec4 at = ivec4(0);
    [[unroll]] for (int axis = RANK - 2; axis >= 0; axis--) {
        const int coordinate = sizes[axis] == 1 ? 0 : peel(index, sizes[axis]);
        [[unroll]] for (int slot = 0; slot < 4; slot++) at[slot] += coordinate * strides[slot * (RANK - 1) + axis];
    }
    if (index > 0) return;

    vec4 values[INPUTS + MAX_LINKS];
    values[0] = vec4(0.0);
    LOAD(0, a) LOAD(1, b) LOAD(2, c)
    RUN(0) RUN(1) RUN(2) RUN(3) RUN(4) RUN(5) RUN(6) RUN(7) RUN(8) RUN(9) RUN(10) RUN(11)
    store_y(at[3] + column, valid, values[INPUTS + LENGTH - 1]);
}
