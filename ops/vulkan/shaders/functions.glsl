// Functions that GLSL lacks, or leaves undefined or inexact for some arguments.
// Choices are made by comparison, because min, max and clamp may drop a NaN.

vec4 choose(bvec4 condition, vec4 yes, vec4 no) { return mix(no, yes, condition); }
bvec4 below(vec4 x, float bound) { return lessThan(x, vec4(bound)); }
bvec4 above(vec4 x, float bound) { return greaterThan(x, vec4(bound)); }
bvec4 is(vec4 x, float value) { return equal(x, vec4(value)); }
bvec4 is_nan(vec4 x) { return greaterThan(floatBitsToUint(x) & 0x7fffffffu, uvec4(0x7f800000u)); }

vec4 maximum(vec4 a, vec4 b) { return choose(is_nan(b), b, choose(lessThan(a, b), b, a)); }
vec4 minimum(vec4 a, vec4 b) { return choose(is_nan(b), b, choose(greaterThan(a, b), b, a)); }

vec4 clipped(vec4 x, float low, float high) {
    x = choose(below(x, low), vec4(low), x);
    return choose(above(x, high), vec4(high), x);
}

vec4 with_sign_of(vec4 x, vec4 magnitude) {
    return uintBitsToFloat(floatBitsToUint(magnitude) ^ (floatBitsToUint(x) & 0x80000000u));
}

vec4 exponential(vec4 x) {
    return choose(is_nan(x), x, choose(above(x, 88.72283), vec4(INFINITY), choose(below(x, -104.0), vec4(0.0), exp(x))));
}

// log((1 + s) / (1 - s)), for s up to a third in size.
vec4 log_of_ratio(vec4 s) {
    const vec4 s2 = s * s, tail = 1.0 / 7 + s2 * (1.0 / 9 + s2 * (1.0 / 11 + s2 / 13));
    return 2.0 * s * (1.0 + s2 * (1.0 / 3 + s2 * (1.0 / 5 + s2 * tail)));
}

// Between 0.5 and 2, a driver's own may be off by 5e-7, however small the result.
vec4 logarithm(vec4 x) {
    const vec4 finite = choose(below(abs(x - 1.25), 0.76), log_of_ratio((x - 1.0) / (x + 1.0)), log(x));
    const vec4 outside = choose(is(x, 0.0), vec4(-INFINITY), vec4(NAN));
    return choose(above(x, 0.0), choose(is(x, INFINITY), x, finite), outside);
}

vec4 square_root(vec4 x) { return choose(below(x, 0.0), vec4(NAN), choose(is(x, INFINITY), x, sqrt(x))); }

vec4 exp_minus_one(vec4 x) {
    const vec4 series = x * (1.0 + x * (1.0 / 2 + x * (1.0 / 6 + x * (1.0 / 24 + x * (1.0 / 120 + x / 720)))));
    return choose(below(abs(x), 0.25), series, exponential(x) - 1.0);
}

vec4 log_one_plus(vec4 x) {
    return choose(below(abs(x), 0.5), log_of_ratio(x / (2.0 + x)), logarithm(1.0 + x));
}

vec4 sigmoid(vec4 x) {
    const vec4 e = exponential(-abs(x));
    return choose(below(x, 0.0), e, vec4(1.0)) / (1.0 + e);
}

vec4 softplus(vec4 x) { return choose(below(x, 0.0), vec4(0.0), x) + log_one_plus(exponential(-abs(x))); }

vec4 hyperbolic_tangent(vec4 x) {
    const vec4 e = exp_minus_one(-2.0 * abs(x));
    return with_sign_of(x, abs(e) / (2.0 + e));
}

// Taylor's series near zero; elsewhere Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
vec4 error_function(vec4 x) {
    const vec4 x2 = x * x, t = 1.0 / (1.0 + 0.3275911 * abs(x));
    const vec4 series = 1.1283791671 * x * (1.0 - x2 * (1.0 / 3 - x2 * (1.0 / 10 - x2 * (1.0 / 42 - x2 / 216))));
    const vec4 tail = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return choose(below(abs(x), 0.4), series, with_sign_of(x, 1.0 - tail * exponential(-x2)));
}

vec4 power(vec4 base, vec4 exponent) {
    const vec4 magnitude = choose(is(abs(base), 1.0), vec4(1.0), exponential(exponent * logarithm(abs(base))));
    const vec4 of_whole = choose(is(fract(0.5 * exponent), 0.5), with_sign_of(base, magnitude), magnitude);
    const vec4 of_fraction = choose(is(base, -INFINITY), magnitude, choose(below(base, 0.0), vec4(NAN), magnitude));
    return choose(is(exponent, 0.0), vec4(1.0), choose(equal(floor(exponent), exponent), of_whole, of_fraction));
}
