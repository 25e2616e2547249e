"""What a pass is given besides the graph."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph, Node
from .events import Decline, Event, Rewrite
from .provenance import credited

if TYPE_CHECKING:  # it needs networkx
    from .view import View


@dataclass(frozen=True)
class Context:
    pass_name: str
    constants: ConstantCache
    events: list[Event] | None = None
    """None while nobody observes, since an event keeps the weights of replaced nodes alive."""
    spare_view: "dict[Hashable, View]" = field(default_factory=dict)
    """Left by the last sweep if that changed nothing, as most do, under the graph's nodes and outputs."""

    def rewrote(self, before: Iterable[Node], after: Iterable[Node] = ()) -> list[Node]:
        """Returns the nodes to put into the graph: `after`, with the operators that they take over in their origins."""
        old = tuple(before)
        new = credited(old, tuple(after), self.pass_name)
        if self.events is not None:
            self.events.append(Rewrite(self.pass_name, old, tuple(new)))
        return new

    def declined(self, nodes: Iterable[Node], reason: str) -> None:
        if self.events is not None:
            self.events.append(Decline(self.pass_name, tuple(nodes), reason))


Pass = Callable[[Graph, Context], Graph]
