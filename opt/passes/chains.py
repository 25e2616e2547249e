"""Neighbouring elementwise nodes become one Elementwise node, which passes over memory once."""

from collections.abc import Iterable
from dataclasses import replace

from ...ops.defs.elementwise import Instruction
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import FLOAT32
from ..rewriting.context import Context
from ..rewriting.draft import Draft
from ..rewriting.view import View
from .broadcasting import aligned_shape

MAX_INPUTS = 8
MAX_INSTRUCTIONS = 24

_CHEAP_OPS = frozenset({"Abs", "Add", "ChannelAffine", "Clip", "Max", "Min", "Mul", "Neg", "Relu", "Sub"})
"""Repeating one of these for every element that its result is broadcast to costs less than a step of its own."""


def fuse_elementwise_chains(graph: Graph, context: Context) -> Graph:
    links = set(filter(_is_link, graph.nodes))
    if len(links) < 2:
        return graph
    view = View(graph)
    fused: set[Node] = set()
    backwards: list[Node] = []
    for node in reversed(graph.nodes):
        if node in fused:
            continue
        chain = _grow(node, links, view, context) if node in links else [node]
        if len(chain) == 1:
            backwards.append(node)
            continue
        replacement = context.rewrote(chain, _build(chain, context))
        fused.update(chain)
        backwards += reversed(replacement)
    return replace(graph, nodes=tuple(reversed(backwards)))


def _is_link(node: Node) -> bool:
    if any(value.type.dtype != FLOAT32 for value in (*node.operands, *node.outputs)):
        return False
    if node.op == "ChannelAffine":  # as Mul and Add it would broadcast a wrong channel count, not refuse it
        x, scale, shift = (value.type.shape for value in node.operands)
        return scale == shift == (x[node.attrs["axis"]],) and None not in scale
    # Mod has no kernel, so a chain that held it would run in numpy as a whole.
    return node.definition.kind == "elementwise" and node.op not in ("Cast", "Elementwise", "Mod")


def _grow(last: Node, links: set[Node], view: View, context: Context) -> list[Node]:
    """The longest chain that ends in `last` and has no other result, in running order."""
    chain = [last]
    candidates = {view.producer(value) for value in last.operands} & links
    while candidates:
        # Latest first, so that every reader of a candidate has had its chance to join.
        candidate = max(candidates, key=view.position)
        candidates.remove(candidate)
        assert candidate is not None
        if declined := _cannot_join(candidate, chain, view):
            context.declined([candidate, last], declined.reason)
        else:
            chain.insert(0, candidate)
            candidates |= {view.producer(value) for value in candidate.operands} & links
    return chain


def _cannot_join(node: Node, chain: list[Node], view: View) -> Declined | None:
    value, result = node.output, chain[-1].output.type
    if view.is_output(value) or not all(reader in chain for reader in view.readers(value)):
        return Declined(f"{value!r} is needed elsewhere")
    if any(read is value and added_axes for link in chain for read, added_axes in _reads(link)):
        return Declined(f"{value!r} is read in another shape")
    sizes = zip(aligned_shape(value, result.rank), result.shape, strict=True)
    if node.op not in _CHEAP_OPS and any(own == 1 and final != 1 for own, final in sizes):
        return Declined(f"{node.op} would be computed again for each element that {value!r} is broadcast to")
    longer = [node, *chain]
    instructions = sum(2 if link.op == "ChannelAffine" else 1 for link in longer)
    if instructions > MAX_INSTRUCTIONS or len(_inputs(longer)) > MAX_INPUTS:
        return Declined(f"a chain holds at most {MAX_INPUTS} inputs and {MAX_INSTRUCTIONS} instructions")
    return None


def _inputs(chain: list[Node]) -> list[tuple[Value, int]]:
    """What the chain reads from outside, each with the number of axes to append to it."""
    inner = {link.output for link in chain}
    return list(dict.fromkeys(read for link in chain for read in _reads(link) if read[1] or read[0] not in inner))


def _reads(link: Node) -> Iterable[tuple[Value, int]]:
    if link.op != "ChannelAffine":
        return [(value, 0) for value in link.operands]
    x, scale, shift = link.operands
    trailing_axes = x.type.rank - 1 - link.attrs["axis"] % x.type.rank
    return [(x, 0), (scale, trailing_axes), (shift, trailing_axes)]


def _build(chain: list[Node], context: Context) -> list[Node]:
    inputs = _inputs(chain)
    slots = {read: slot for slot, read in enumerate(inputs)}
    program: list[Instruction] = []
    for link in chain:
        operands = tuple(slots[read] for read in _reads(link))
        if link.op == "ChannelAffine":
            product = len(inputs) + len(program)
            program += [Instruction("Mul", operands[:2]), Instruction("Add", (product, operands[2]))]
        else:
            program.append(Instruction(link.op, operands, tuple(sorted(link.attrs.items()))))
        slots[link.output, 0] = len(inputs) + len(program) - 1
    draft = Draft(chain[0].origin, context.constants)
    values = [draft.fold("Unsqueeze", x, axes=tuple(range(1, count + 1))) if count else x for x, count in inputs]
    draft.take_over(chain[-1].outputs, [draft.add("Elementwise", *values, program=tuple(program))])
    return draft.nodes
