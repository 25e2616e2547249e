// How a layer reads its input and its table of weights, and what it does to its sums before storing them.
// The push block has `float attrs[2]` for the activation. The variant WORDS is the layer of bytes by bytes.

layout(constant_id = 3) const bool HAS_BIAS = false;

INPUT(0, x)
INPUT(1, w)  // its rows are padded to a multiple of four
OUTPUT(3, y)

#include "packed.glsl"

#ifdef WORDS
#include "functions.glsl"
#include "arithmetic.glsl"

layout(constant_id = 4) const bool IS_SCALED = false;  // then y holds the bits of floats,
layout(constant_id = 5) const bool IS_ROUNDED = false;  // unless it holds bytes

INTEGERS(2, scalars)
const int X_ZERO = 0, X_SCALE = 1, Y_ZERO = 2, LOW = 3, HIGH = 4;
const int WHOLE_BIAS = 0, FACTORS = 1, REAL_BIAS = 2, W_ZEROS = 3, VECTOR_ROWS = 4;  // the rows before the codes

#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#define CENTRED(x) ((x) - get_scalars(X_ZERO))
#define BIAS_ROW(depth) WHOLE_BIAS

ivec4 load_weights(int table_at, int pitch, int depth, int k, int column, int valid) {
    if (valid <= 0) return ivec4(0);
    const ivec4 codes = load_codes(table_at + VECTOR_ROWS * pitch, pitch, 8, k, column);
    return codes - load_w(table_at + W_ZEROS * pitch + column, 4);
}

ivec4 finished(ivec4 sum, int bias_at, int w_pitch, int residual_at, int valid) {
    if (HAS_BIAS) sum += load_w(bias_at, 4);
    if (!IS_SCALED) return sum;
    const vec4 factors = intBitsToFloat(load_w(bias_at + FACTORS * w_pitch, 4));
    const vec4 scaled = multiplied(vec4(sum), multiplied(vec4(intBitsToFloat(get_scalars(X_SCALE))), factors));
    const vec4 real = added(scaled, intBitsToFloat(load_w(bias_at + REAL_BIAS * w_pitch, 4)));
    if (!IS_ROUNDED) return floatBitsToInt(real);
    return ivec4(quantized(real, vec4(get_scalars(Y_ZERO)), float(get_scalars(LOW)), float(get_scalars(HIGH))));
}
#else
#include "activations.glsl"

layout(constant_id = 4) const bool HAS_RESIDUAL = false;
layout(constant_id = 5) const bool HAS_SLOPES = false;

INPUT(2, residual)
const int VECTOR_ROWS = 2;  // the biases and the slopes, which follow weights that are not packed

#define MULTIPLY_ADD fma
#define CENTRED(x) (x)
#define BIAS_ROW(depth) (BITS == 0 ? depth : 0)

vec4 load_weights(int table_at, int pitch, int depth, int k, int column, int valid) {
    if (BITS == 0) return load_w(table_at + k * pitch + column, valid);
    return valid > 0 ? load_expanded(pitch, depth, k, column) : vec4(0.0);
}

vec4 finished(vec4 sum, int bias_at, int w_pitch, int residual_at, int valid) {
    if (HAS_BIAS) sum += load_w(bias_at, 4);
    if (HAS_RESIDUAL) sum += load_residual(residual_at, valid);
    const vec4 slopes = HAS_SLOPES ? load_w(bias_at + w_pitch, 4) : vec4(0.0);
    return map_Identity(sum, slopes, vec4(0.0), vec2(attrs[0], attrs[1]));
}
#endif

// Four elements of the input, or zeros if none is valid.
Quad load_centred(int at, int valid) { return valid > 0 ? CENTRED(load_x(at, valid)) : Quad(0); }
