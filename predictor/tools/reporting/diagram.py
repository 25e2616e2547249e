"""A graph as boxes and arrows."""

import html
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["end", "step", "fused", "free", "folded", "sizes", "removed", "idle"]
"""An input or output, or else what a node costs or what has become of an operator."""


@dataclass
class Box:
    kind: Kind
    op: str
    name: str
    """That of its result."""
    type: str = ""
    details: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    within: tuple[str, ...] = ()
    """The branches and loop bodies around it, the outermost first."""
    step: int | None = None
    """Its index in the profile."""
    operators: list[int] = field(default_factory=list)
    """The boxes of the model as written that it stands for, or that have vanished beside it."""

    @property
    def heading(self) -> str:
        return f"{self.op} {self.details}".strip()


@dataclass
class Diagram:
    """Boxes are in running order."""

    boxes: list[Box] = field(default_factory=list)
    arrows: list[tuple[int, int]] = field(default_factory=list)

    def add(self, box: Box, sources: Iterable[int | None] = ()) -> int:
        index = len(self.boxes)
        self.arrows += [(source, index) for source in dict.fromkeys(sources) if source is not None]
        self.boxes.append(box)
        return index

    def neighbours(self) -> tuple[list[list[int]], list[list[int]]]:
        """The sources and the readers of each box."""
        sources: list[list[int]] = [[] for _ in self.boxes]
        readers: list[list[int]] = [[] for _ in self.boxes]
        for source, reader in self.arrows:
            sources[reader].append(source)
            readers[source].append(reader)
        return sources, readers

    def dot(self) -> str:
        def attributes(box: Box) -> str:
            label = "\\n".join(_quoted(line) for line in (box.heading, box.name, box.type) if line)
            return f'label="{label}", style={ {"end": "rounded", "free": "dashed"}.get(box.kind, "solid") }'

        return dot_source(list(map(attributes, self.boxes)), self.arrows)


def dot_source(attributes: Sequence[str], arrows: Iterable[tuple[int, int]]) -> str:
    boxes = [f"{index} [{text}];" for index, text in enumerate(attributes)]
    lines = [f"{source} -> {target};" for source, target in arrows]
    return "\n  ".join(["digraph model {", "node [shape=box];", *boxes, *lines]) + "\n}\n"


def _quoted(text: str) -> str:
    """Graphviz reads both backslash escapes and HTML entities in a label."""
    return html.escape("".join(char if char.isprintable() else " " for char in text)).replace("\\", "\\\\")
