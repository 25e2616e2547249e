"""What an observer of the optimizer is told."""

from collections.abc import Callable
from typing import NamedTuple

from ...ops.ir.graph import Node


class Rewrite(NamedTuple):
    """The nodes `after` took the place of the nodes `before`."""

    pass_name: str
    before: tuple[Node, ...]
    after: tuple[Node, ...]


class Decline(NamedTuple):
    """A pass found its pattern in `nodes`, and left them alone."""

    pass_name: str
    nodes: tuple[Node, ...]
    reason: str


Event = Rewrite | Decline
Observer = Callable[[Event], None]
