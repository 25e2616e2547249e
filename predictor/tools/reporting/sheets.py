"""A drawing for each group of a diagram, laid out by Graphviz."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ....proto.base.extras import needing_extra
from ....proto.base.wording import listing
from .diagram import Diagram, dot_source
from .folding import Group, Member, fold

LONGEST_LINE = 38
_POINTS_PER_INCH = 72
_CHARACTER_WIDTH, _LINE_HEIGHT, _PADDING = 7.3, 15, 7  # of the page's 12-pixel monospace font
_MOST_ARROWS = 5
_MINOR = ("free", "folded", "sizes", "removed")
"""Such boxes cost nothing, so they show only their op."""


class _Port(NamedTuple):
    """Where the result of a box enters or leaves a group."""

    source: int
    enters: bool


@dataclass
class _Sheet:
    group: Group
    parent: int | None
    shapes: dict[Member | _Port, dict[str, Any]] = field(default_factory=dict)
    arrows: dict[tuple[Member | _Port, Member | _Port], None] = field(default_factory=dict)


def draw(diagram: Diagram, labels: Mapping[str, str]) -> list[dict[str, Any]]:
    """The first sheet is the top one. A shape stands for a `box`, opens a `sheet`, or `leads` to a box on another."""
    sheets: list[_Sheet] = []
    ways: dict[int, list[tuple[_Sheet, Member]]] = {}  # for each box, what holds it on each sheet, from the top down

    def add(group: Group, parent: int | None, way: list[tuple[_Sheet, Member]]) -> int:
        number, sheet = len(sheets), _Sheet(group, parent)
        sheets.append(sheet)
        for member in group.members:
            if isinstance(member, Group):
                lines = _summary(member, diagram, labels)
                sheet.shapes[member] = {"lines": lines, "sheet": add(member, number, [*way, (sheet, member)])}
            else:
                box, ways[member] = diagram.boxes[member], [*way, (sheet, member)]
                lines = [box.heading] if box.kind in _MINOR else [box.heading, labels[box.name], box.type]
                sheet.shapes[member] = {"lines": lines[box.kind == "end" :], "box": member}
        return number

    add(fold(diagram), None, [])
    for source, reader in diagram.arrows:
        down, up = ways[reader], ways[source]
        depth = next(depth for depth, (a, b) in enumerate(zip(up, down, strict=False)) if a[1] != b[1])
        up[depth][0].arrows[up[depth][1], down[depth][1]] = None
        label = labels[diagram.boxes[source].name]
        for sheet, member in up[depth + 1 :]:
            sheet.shapes.setdefault(port := _Port(source, False), {"lines": [f"{label} →"], "leads": reader})
            sheet.arrows[member, port] = None
        for sheet, member in down[depth + 1 :]:
            sheet.shapes.setdefault(port := _Port(source, True), {"lines": [f"→ {label}"], "leads": source})
            sheet.arrows[port, member] = None
    return [_laid_out(_thinned(sheet)) for sheet in sheets]


def _thinned(sheet: _Sheet) -> _Sheet:
    """What every layer reads, such as a mask, would bury the rest under its arrows. It says how many it leaves out."""
    readers = defaultdict(list)
    for source, target in sheet.arrows:
        readers[source].append(target)
    held = {target for own in readers.values() for target in (own if len(own) <= _MOST_ARROWS else own[:1])}
    for source, own in readers.items():
        if len(own) > _MOST_ARROWS and (spared := [target for target in own[2:] if target in held]):
            sheet.shapes[source]["lines"].append(f"→ also to {len(spared)} more")
            for target in spared:
                del sheet.arrows[source, target]
    return sheet


def _summary(group: Group, diagram: Diagram, labels: Mapping[str, str]) -> list[str]:
    boxes = [diagram.boxes[index] for index in group.boxes()]
    major = [box for box in boxes if box.kind not in (*_MINOR, "end")] or boxes
    counts = Counter(box.op.rpartition(".")[2] for box in major)
    name = labels.get(group.name, group.name) if group.name != group.title else ""
    return [f"{group.title} ({len(boxes)})", name, listing((op for op, _ in counts.most_common()), 3)]


def _laid_out(sheet: _Sheet) -> dict[str, Any]:
    """Positions are in pixels from the top left. Graphviz sees only the shapes' sizes, and none of their text."""
    with needing_extra("report", "the report"):
        from pygraphviz import AGraph  # type: ignore[import-untyped]
    numbers = {key: number for number, key in enumerate(sheet.shapes)}
    arrows = [(numbers[source], numbers[target]) for source, target in sheet.arrows]
    texts = [[_fitted(line) for line in shape["lines"] if line] or [""] for shape in sheet.shapes.values()]
    sizes = list(map(_size, texts))
    inches = [f'label="", width={w / _POINTS_PER_INCH:.3f}, height={h / _POINTS_PER_INCH:.3f}' for w, h in sizes]
    graph = AGraph(string=dot_source(inches, arrows))
    graph.graph_attr.update(ranksep=0.25, nodesep=0.2, mclimit=0.5)
    graph.edge_attr.update(arrowhead="none")
    graph.layout("dot")
    *_, width, height = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = map(float, text.split(","))
        return round(x, 1), round(height - y, 1)

    return {
        "title": sheet.group.title,
        "parent": sheet.parent,
        "size": (width, height),
        "shapes": [
            shape | {"lines": lines, "centre": point(graph.get_node(number).attr["pos"]), "size": size}
            for number, (shape, lines, size) in enumerate(zip(sheet.shapes.values(), texts, sizes, strict=True))
        ],
        "arrows": arrows,
        "curves": [list(map(point, edge.attr["pos"].split())) for edge in graph.edges() if edge.attr["pos"]],
    }


def _fitted(line: str) -> str:
    return line if len(line) <= LONGEST_LINE + 2 else f"{line[: LONGEST_LINE + 1]}…"


def _size(lines: Sequence[str]) -> tuple[float, float]:
    return round(max(map(len, lines)) * _CHARACTER_WIDTH + 3 * _PADDING), len(lines) * _LINE_HEIGHT + 2 * _PADDING
