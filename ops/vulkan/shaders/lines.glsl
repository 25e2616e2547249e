// Work along the middle axis of x[outer, extent, inner], which may be cut into parts.
// A line is read in quads: four elements of one row if inner is 1, and otherwise one element each of four columns.

layout(push_constant) uniform Push {
    int offsets[4], first_group;
    int outer, extent, inner, part_extent;
    int divisor;    // for reduce.comp
    float epsilon;  // for layer_norm.comp
};

#include "tensors.glsl"
#include "lanes.glsl"

INPUT(0, x)
OUTPUT(3, y)

struct Line {
    int at, extent, quads;
    int column, width;  // where its results go in [outer, parts, inner], and how many there are
    int outer, part;
};

// A line beyond the last is empty, so that its threads still reach the barriers.
Line find_line() {
    Line line;
    line.outer = line_index();
    line.column = 4 * peel(line.outer, ceil_div(inner, 4));
    line.part = peel(line.outer, ceil_div(extent, part_extent));
    line.at = (line.outer * extent + line.part * part_extent) * inner + line.column;
    line.extent = line.outer < outer ? min(part_extent, extent - line.part * part_extent) : 0;
    line.width = line.outer < outer ? inner - line.column : 0;
    line.quads = LINES_ARE_ROWS ? ceil_div(line.extent, 4) : line.extent;
    return line;
}

#define FOR_EACH_QUAD(line, quad) for (int quad = lane(); quad < line.quads; quad += LANES)

int quad_at(Line line, int quad) { return line.at + quad * (LINES_ARE_ROWS ? 4 : inner); }
int quad_size(Line line, int quad) { return LINES_ARE_ROWS ? line.extent - 4 * quad : line.width; }
vec4 load_quad(Line line, int quad) { return load_x(quad_at(line, quad), quad_size(line, quad)); }
void store_quad(Line line, int quad, vec4 v) { store_y(quad_at(line, quad), quad_size(line, quad), v); }

// `total` with what `v` holds of a quad's elements.
vec4 accumulate(int op, vec4 total, Line line, int quad, vec4 v) {
    return choose(lessThan(ivec4(0, 1, 2, 3), ivec4(quad_size(line, quad))), combine(op, total, v), total);
}

vec4 across_line(int op, vec4 total) {
    total = across_lanes(op, total);
    if (!LINES_ARE_ROWS) return total;
    total = combine(op, total, total.zwxy);
    return combine(op, total, total.yxwz);
}
