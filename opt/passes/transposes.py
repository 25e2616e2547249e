"""Transposes that cancel or combine."""

from ...ops.ir.graph import Node, Value
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule


def swap_of(axis: int, rank: int) -> tuple[int, ...]:
    """The permutation that exchanges `axis` with the next one."""
    return (*range(axis), axis + 1, axis, *range(axis + 2, rank))


@rule(Match("Transpose", Operand("x"), name="transpose"))
def drop_unit_transpose(site: Site, transpose: Node, x: Value) -> Outcome:
    return x if tuple(transpose.attrs["perm"]) == tuple(range(x.type.rank)) else None


@rule(Match("Transpose", Match("Transpose", Operand("x"), name="inner", shared=True), name="outer"))
def compose_transposes(site: Site, outer: Node, inner: Node, x: Value) -> Outcome:
    """transpose(transpose(x, p), q) == transpose(x, p[q])."""
    return site.rebuild(outer, x, perm=tuple(inner.attrs["perm"][axis] for axis in outer.attrs["perm"])).output


merge_transposes = Rules(drop_unit_transpose, compose_transposes)
