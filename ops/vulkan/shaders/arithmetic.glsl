// Arithmetic that is rounded as on a CPU, so that a Floor or a comparison after it gives the same answer.
//
// A GPU divides by multiplying with a reciprocal, which makes 41 / 41 less than one, and its roots are as rough.
// Here those are first guesses of the 24-bit significand. The remainder is small, and so exact in wrapping integers.

// `precise` keeps the driver from regrouping neighbouring ops, or joining them into one with a single rounding.
vec4 added(vec4 a, vec4 b) { precise vec4 y = a + b; return y; }
vec4 multiplied(vec4 a, vec4 b) { precise vec4 y = a * b; return y; }

// The nearest whole number of steps from `zero`, within bounds. Halves round to even, and NaN becomes `low`.
vec4 quantized(vec4 steps, vec4 zero, float low, float high) {
    return choose(is_nan(steps), vec4(low), clamp(added(roundEven(steps), zero), low, high));
}

ivec4 exponent_of(vec4 x) { return floatBitsToInt(x) >> 23 & 255; }
ivec4 significand_of(vec4 x) { return floatBitsToInt(x) & 0x7fffff | 0x800000; }
vec4 assembled(ivec4 exponent, ivec4 significand) { return intBitsToFloat((exponent - 1 << 23) + significand); }
// Whether exponents from `low` to `high` are all those of normal numbers.
bvec4 are_normal(ivec4 low, ivec4 high) { return greaterThan(min(low, 255 - high), ivec4(0)); }

vec4 quotient(vec4 a, vec4 b) {
    const ivec4 bottom = significand_of(b), shift = ivec4(lessThan(significand_of(a), bottom));
    const ivec4 top = significand_of(a) << shift, ea = exponent_of(a), eb = exponent_of(b), e = ea - eb + 127 - shift;
    ivec4 q = ivec4(vec4(top) / vec4(bottom) * float(1 << 23));
    q += ivec4(floor(vec4((top << 23) - q * bottom) / vec4(bottom)));
    q += ivec4(greaterThan(2 * ((top << 23) - q * bottom), bottom));
    const vec4 exact = with_sign_of(a, with_sign_of(b, assembled(e, q)));
    return choose(are_normal(min(min(ea, eb), e), max(max(ea, eb), e)), exact, a / b);
}

vec4 rounded_root(vec4 x) {
    const ivec4 e = floatBitsToInt(x) >> 23, square = significand_of(x) << (1 - (e & 1));  // e is negative if x is
    ivec4 root = ivec4(sqrt(vec4(square) * float(1 << 23)));
    root += ivec4(floor(vec4((square << 23) - root * root) / vec4(2 * root)));
    root += ivec4(greaterThan((square << 23) - root * root, root));
    return choose(are_normal(e, e), assembled(e + 127 >> 1, root), square_root(x));
}

// Small whole exponents are multiplied out, which makes 10 ^ 3 exactly 1000.
vec4 rounded_power(vec4 base, vec4 exponent) {
    const vec4 count = choose(below(abs(exponent), 32.0), floor(abs(exponent)), vec4(0.0));
    vec4 whole = vec4(1.0), square = base;
    [[unroll]] for (int bit = 1; bit < 32; bit *= 2) {
        whole = choose(bvec4(ivec4(count) & bit), whole * square, whole);
        square *= square;
    }
    whole = choose(below(exponent, 0.0), quotient(vec4(1.0), whole), whole);
    const vec4 other = choose(is(exponent, 0.5), rounded_root(base), power(base, exponent));
    return choose(equal(count, abs(exponent)), whole, other);
}
