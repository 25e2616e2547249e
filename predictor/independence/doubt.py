"""Why a proof failed."""

from typing import NamedTuple

from ...ops.ir.graph import Node


class Doubt(NamedTuple):
    reason: str
    is_about_values: bool = False
    """It holds for these very rows. Others of the same shapes may share a batch."""
    spoils_copies: bool = False
    """Not even a batch that is filled with copies of one row gives that row's own result."""


class UnprovedError(Exception):
    def __init__(self, node: Node | None, fact: str, *, spoils_copies: bool = False) -> None:
        reason = f"{node.origin or node.op} {fact}" if node else fact
        super().__init__(reason)
        self.doubt = Doubt(reason, spoils_copies=spoils_copies)
