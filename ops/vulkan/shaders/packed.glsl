// Weights that stay packed. Their table has rows of `pitch` words, one for each column, and then the codes.
// A word of codes has a byte of each of four columns, and a byte has neighbours along the depth, from its low bits on.

INTEGERS(1, codes)

// Four columns at depth k, of the codes that begin at `start`.
ivec4 load_codes(int start, int pitch, int bits, int k, int column) {
    const int word = get_codes(start + (k * bits >> 3) * (pitch >> 2) + (column >> 2));
    return ivec4(word) >> ivec4(0, 8, 16, 24) + (k * bits & 7) & (1 << bits) - 1;
}

#ifndef WORDS
layout(constant_id = 7) const int BITS = 0;  // 0 for weights that are not packed
layout(constant_id = 8) const int BLOCK_SIZE = 32;
layout(constant_id = 9) const bool HAS_ZEROS = false;

// The rows are the biases, the slopes, the scales of each block, and perhaps the zeros of each.
vec4 load_expanded(int pitch, int depth, int k, int column) {
    const int blocks = ceil_div(depth, BLOCK_SIZE), scale_at = (2 + k / BLOCK_SIZE) * pitch + column;
    const ivec4 codes = load_codes((2 + (HAS_ZEROS ? 2 : 1) * blocks) * pitch, pitch, BITS, k, column);
    const vec4 zeros = HAS_ZEROS ? load_w(scale_at + blocks * pitch, 4) : vec4((1 << BITS) / 2);
    return (vec4(codes) - zeros) * load_w(scale_at, 4);
}
#endif
