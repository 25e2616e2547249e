"""Boxes and arrows, in Graphviz's language and as Graphviz lays them out."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ....proto.base.errors import UnsupportedError

_POINTS_PER_INCH = 72
_CHARACTER_WIDTH, _LINE_HEIGHT, _PADDING = 7.3, 15, 7  # of the page's 12-pixel monospace font
_LONGEST_LINE = 44


@dataclass(frozen=True)
class Box:
    kind: Literal["end", "operator", "step", "free"]
    lines: list[str]
    facts: dict[str, str] = field(default_factory=dict)
    step: int | None = None
    """Its index in the profile."""
    is_fused: bool = False


@dataclass
class Diagram:
    boxes: list[Box] = field(default_factory=list)
    arrows: list[tuple[int, int]] = field(default_factory=list)

    def add(self, box: Box, sources: Sequence[int | None] = ()) -> int:
        index = len(self.boxes)
        self.boxes.append(box)
        self.arrows += [(source, index) for source in dict.fromkeys(sources) if source is not None]
        return index

    def dot(self) -> str:
        styles = {"end": "rounded", "free": "dashed"}
        labels = ["\\n".join(map(_quoted, box.lines)) for box in self.boxes]
        return self._source(
            [
                f'label="{text}", style={styles.get(box.kind, "solid")}'
                for text, box in zip(labels, self.boxes, strict=True)
            ]
        )

    def laid_out(self) -> dict[str, Any]:
        """Positions in pixels from the top left. Graphviz sees only the boxes' sizes, and none of their text."""
        try:
            from pygraphviz import AGraph  # type: ignore[import-untyped]
        except ModuleNotFoundError:
            raise UnsupportedError("the report needs pygraphviz", 'Run: pip install "recaffe[report]"') from None
        texts = [list(map(_shortened, box.lines)) for box in self.boxes]
        sizes = [
            (max(map(len, lines)) * _CHARACTER_WIDTH + 3 * _PADDING, len(lines) * _LINE_HEIGHT + 2 * _PADDING)
            for lines in texts
        ]
        graph = AGraph(
            string=self._source(
                [f'label="", width={w / _POINTS_PER_INCH:.3f}, height={h / _POINTS_PER_INCH:.3f}' for w, h in sizes]
            )
        )
        graph.graph_attr.update(ranksep=0.25, nslimit=2, mclimit=0.5)  # the limits keep large graphs to seconds
        graph.edge_attr.update(arrowhead="none")
        graph.layout("dot")
        *_, width, height = map(float, graph.graph_attr["bb"].split(","))

        def point(text: str) -> tuple[float, float]:
            x, y = map(float, text.split(","))
            return round(x, 1), round(height - y, 1)

        boxes = [
            vars(box) | {"lines": lines, "centre": point(graph.get_node(index).attr["pos"]), "size": size}
            for index, (box, lines, size) in enumerate(zip(self.boxes, texts, sizes, strict=True))
        ]
        curves = [list(map(point, edge.attr["pos"].split())) for edge in graph.edges()]
        return {"width": width, "height": height, "boxes": boxes, "curves": curves}

    def _source(self, attributes: Sequence[str]) -> str:
        boxes = [f"{index} [{text}];" for index, text in enumerate(attributes)]
        arrows = [f"{source} -> {target};" for source, target in self.arrows]
        return "\n  ".join(["digraph model {", "node [shape=box];", *boxes, *arrows]) + "\n}\n"


def _shortened(line: str) -> str:
    """Names tend to differ at their ends."""
    return line if len(line) <= _LONGEST_LINE else f"{line[:12]}…{line[13 - _LONGEST_LINE :]}"


def _quoted(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    return html.escape("".join(char if char.isprintable() else " " for char in text)).replace("\\", "\\\\")
