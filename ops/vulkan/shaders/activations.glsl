// The elementwise ops that a layer can apply to its result.
//
// A shader calls map_Identity wherever an op goes, and the host points each such call at the op that it wants. With a
// switch, drivers would first inline every op at every call, which takes them seconds.

#include "functions.glsl"

// `attrs` are an op's attributes, ordered by name.
#define MAP(name, result) vec4 map_##name(vec4 a, vec4 b, vec4 c, vec2 attrs) { return result; }

MAP(Identity, a)
MAP(Relu, choose(below(a, 0.0), vec4(0.0), a))
MAP(Clip, clipped(a, attrs.y, attrs.x))
MAP(LeakyRelu, choose(below(a, 0.0), attrs.x * a, a))
MAP(PRelu, choose(below(a, 0.0), b * a, a))
MAP(Sigmoid, sigmoid(a))
MAP(Tanh, hyperbolic_tangent(a))
MAP(HardSigmoid, clipped(attrs.x * a + attrs.y, 0.0, 1.0))
MAP(HardSwish, a * clipped(a / 6.0 + 0.5, 0.0, 1.0))
MAP(Silu, a * sigmoid(a))
MAP(Gelu, 0.5 * a * (1.0 + error_function(0.70710678119 * a)))
MAP(GeluTanh, a * sigmoid(1.59576912161 * (a + 0.044715 * a * a * a)))
