// What every shader shares: its workgroup, and access to the tensors at its four bindings.
//
// Include this after a push block that begins with `int offsets[4], first_group`: where each tensor starts within its
// binding, and how many workgroups have run in earlier dispatches of the same work.
// Arithmetic is on Scalar and Quad, whatever the storage. Those are floats, except in the variant WORDS.

#extension GL_EXT_control_flow_attributes : require
#ifdef FLOAT16
#extension GL_EXT_shader_16bit_storage : require
#endif

layout(local_size_x_id = 0) in;
layout(constant_id = 0) const int THREADS = 128;
layout(constant_id = 1) const int VECTORIZED = 0;  // a bit for each binding that is read or written in aligned fours
layout(constant_id = 2) const int NARROW = 0;      // a bit for each binding that holds float16

#ifdef WORDS
#define Scalar int
#define Quad ivec4
#else
#define Scalar float
#define Quad vec4
#endif

#define INFINITY uintBitsToFloat(0x7f800000u)
#define NAN uintBitsToFloat(0x7fc00000u)
#define HAS_BIT(mask, slot) ((mask & (1 << slot)) != 0)

int ceil_div(int a, int b) { return (a + b - 1) / b; }
int local_index() { return int(gl_LocalInvocationID.x); }  // `thread` is a keyword in Metal
int group_index() { return first_group + int(gl_WorkGroupID.x); }
int thread_index() { return group_index() * THREADS + local_index(); }

// Takes the last coordinate, which runs up to `size`, off a flat index.
int peel(inout int index, int size) {
    const int rest = int(uint(index) / uint(size)), coordinate = index - rest * size;
    index = rest;
    return coordinate;
}

#define VIEW(slot, access, Type, name) layout(binding = slot) access buffer name##_block { Type name[]; };

#ifdef FLOAT16
// By comparison, which keeps NaN.
vec4 saturated(vec4 v) { return mix(v, sign(v) * 65504.0, greaterThan(abs(v), vec4(65504.0))); }
#define NARROW_VIEWS(slot, access, x) VIEW(slot, access, float16_t, x##_halves) VIEW(slot, access, f16vec4, x##_half_quads)
#define IF_NARROW(slot, statement) if (HAS_BIT(NARROW, slot)) statement; else
#else
#define NARROW_VIEWS(slot, access, x)
#define IF_NARROW(slot, statement)
#endif

// A shader that defines TAKES_INTEGERS also computes in floats on tensors of int32, which hold bytes.
#ifdef TAKES_INTEGERS
layout(constant_id = 99) const int WHOLE = 0;  // a bit for each binding that holds int32
#define WHOLE_VIEWS(slot, access, x) VIEW(slot, access, int, x##_wholes) VIEW(slot, access, ivec4, x##_whole_quads)
#define IF_WHOLE(slot, statement) if (HAS_BIT(WHOLE, slot)) statement; else
#else
#define WHOLE_VIEWS(slot, access, x)
#define IF_WHOLE(slot, statement)
#endif

#define VIEWS(slot, access, x) \
    VIEW(slot, access, Scalar, x##_scalars) VIEW(slot, access, Quad, x##_quads) \
    NARROW_VIEWS(slot, access, x) WHOLE_VIEWS(slot, access, x)

// Defines get_x(at), and load_x(at, valid): four elements, with zeros after the first `valid`.
#define INPUT(slot, x) \
    VIEWS(slot, readonly, x) \
    Scalar get_##x(int at) { \
        IF_NARROW(slot, return float(x##_halves[offsets[slot] + at])) \
        IF_WHOLE(slot, return float(x##_wholes[offsets[slot] + at])) \
        return x##_scalars[offsets[slot] + at]; \
    } \
    Quad load_##x(int at, int valid) { \
        Quad v = Quad(0); \
        if (!HAS_BIT(VECTORIZED, slot)) { \
            [[unroll]] for (int i = 0; i < 4; i++) if (i < valid) v[i] = get_##x(at + i); \
        } else if (valid > 0) { \
            IF_NARROW(slot, v = vec4(x##_half_quads[(offsets[slot] + at) >> 2])) \
            IF_WHOLE(slot, v = vec4(x##_whole_quads[(offsets[slot] + at) >> 2])) \
            v = x##_quads[(offsets[slot] + at) >> 2]; \
        } \
        return v; \
    }

// Defines set_y(at, element), and store_y(at, valid, quad), which writes the first `valid` of four elements.
#define OUTPUT(slot, y) \
    VIEWS(slot, writeonly, y) \
    void set_##y(int at, Scalar v) { \
        IF_NARROW(slot, y##_halves[offsets[slot] + at] = float16_t(saturated(vec4(v)).x)) \
        IF_WHOLE(slot, y##_wholes[offsets[slot] + at] = int(v)) \
        y##_scalars[offsets[slot] + at] = v; \
    } \
    void store_##y(int at, int valid, Quad v) { \
        if (!HAS_BIT(VECTORIZED, slot)) { \
            [[unroll]] for (int i = 0; i < 4; i++) if (i < valid) set_##y(at + i, v[i]); \
        } else if (valid > 0) { \
            IF_NARROW(slot, y##_half_quads[(offsets[slot] + at) >> 2] = f16vec4(saturated(v))) \
            IF_WHOLE(slot, y##_whole_quads[(offsets[slot] + at) >> 2] = ivec4(v)) \
            y##_quads[(offsets[slot] + at) >> 2] = v; \
        } \
    }

// Defines get_table(at), for int32 in any variant.
#define INTEGERS(slot, table) \
    VIEW(slot, readonly, int, table##_words) \
    int get_##table(int at) { return table##_words[offsets[slot] + at]; }

// Also defines get_wide_table(at, words): the low and the high word of an integer that is stored in one or two.
#define WIDE_INTEGERS(slot, table) \
    INTEGERS(slot, table) \
    ivec2 get_wide_##table(int at, int words) { \
        const int low = get_##table(at * words); \
        return ivec2(low, words == 2 ? get_##table(at * 2 + 1) : low >> 31); \
    }

// Defines report(code, number), which tells the host of bad data. The first report wins.
#define REPORT(slot) \
    layout(binding = slot) buffer Report { int report_code; ivec2 report_number; }; \
    void report(int code, ivec2 number) { if (atomicCompSwap(report_code, 0, code) == 0) report_number = number; }

// Whether a 64-bit integer lies in [low, high).
bool is_within(ivec2 number, int low, int high) {
    return number.y == number.x >> 31 && number.x >= low && number.x < high;
}
