"""Rewrite rules, and the sweep that makes a pass out of some."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...ops.constants import ConstantCache
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Graph, Node, Origin, Value, ancestry
from .context import Context
from .draft import Draft
from .pattern import Found, Match
from .view import View

Outcome = Value | Sequence[Value] | Declined | None
"""What stands in for the root's outputs; or why nothing does; or None, if there was nothing to do."""


class Site(Draft):
    """Where a rule applies: it looks around through `view`, and builds the replacement here."""

    def __init__(self, view: View, constants: ConstantCache, origin: Origin | None) -> None:
        super().__init__(origin, constants)
        self.view = view


class Rule(NamedTuple):
    pattern: Match
    rewrite: Callable[..., Outcome]


def rule(pattern: Match) -> Callable[[Callable[..., Outcome]], Rule]:
    """Make a rule of a function that takes a Site and the pattern's named parts. It mutates nothing else."""
    return lambda rewrite: Rule(pattern, rewrite)


class Rules:
    """A pass that applies the first fitting rule at each node, from the inputs to the outputs.

    New nodes are visited next, so a run of any length collapses in one sweep. Every rule must make progress.
    """

    def __init__(self, *rules: Rule) -> None:
        self.rules = rules

    def __call__(self, graph: Graph, context: Context) -> Graph:
        ops = {node.op for node in graph.nodes}
        if not any(rule.pattern.can_occur(ops) for rule in self.rules):
            return graph  # without the cost of a view
        return _Sweep(self.rules, graph, context).run()


class _Sweep:
    def __init__(self, rules: Sequence[Rule], graph: Graph, context: Context) -> None:
        self.rules, self.graph, self.context = rules, graph, context
        self.view = context.spare_view.get((graph.nodes, graph.outputs)) or View(graph)
        context.spare_view.clear()
        self.pending = list(reversed(graph.nodes))
        self.replacements: dict[Value, Value] = {}

    def run(self) -> Graph:
        kept = []
        while self.pending:
            node = self._with_current_inputs(self.pending.pop())
            if not self._rewrite(node):
                kept.append(node)
        outputs = tuple(self.replacements.get(value, value) for value in self.graph.outputs)
        nodes = tuple(node for node in kept if node in self.view)
        if (nodes, outputs) == (self.graph.nodes, self.graph.outputs):
            self.context.spare_view[nodes, outputs] = self.view
        return replace(self.graph, outputs=outputs, nodes=nodes)

    def _with_current_inputs(self, node: Node) -> Node:
        current = node.substitute(self.replacements)
        self.view.exchange(node, current)
        return current

    def _rewrite(self, root: Node) -> bool:
        declined = []
        for pattern, rewrite in self.rules:
            for found in pattern.at_node(root, self.view) if pattern.admits(root.op) else ():
                site = Site(self.view, self.context.constants, root.origin)
                outcome = self._protect(found) or rewrite(site, **found.bindings)
                if isinstance(outcome, Declined):
                    declined.append((found.nodes, outcome.reason))
                elif outcome is not None:
                    self._splice(root, found, site, [outcome] if isinstance(outcome, Value) else outcome)
                    return True
        for nodes, reason in declined:
            self.context.declined(nodes, reason)
        return False

    def _protect(self, found: Found) -> Declined | None:
        for value in found.consumed:
            if not self.view.is_used_once(value):
                why = "is an output" if self.view.is_output(value) else "is needed elsewhere"
                return Declined(f"{value!r} {why}")
        return None

    def _splice(self, root: Node, found: Found, site: Site, results: Sequence[Value]) -> None:
        position = self.view.position(root)
        self.view.remove(root)
        replaced = site.take_over(root.outputs, results)
        for node in site.nodes:
            self.view.add(node, position)
        for old, new in replaced.items():
            self.view.redirect(old, new)
        unread = self.view.remove_unread(root.operands)
        # A matched node that stays for its other readers is replaced here too, unless its result is still used.
        used = ancestry(found.nodes, [*results, *(x for node in site.nodes for x in node.operands)])[0]
        gone = dict.fromkeys(node for node in (*unread[::-1], *found.nodes) if node is root or node not in used)
        credited = self.context.rewrote(gone, site.nodes)
        for drafted, node in zip(site.nodes, credited, strict=True):
            self.view.exchange(drafted, node)
        self.replacements.update(replaced)
        self.pending += reversed(credited)
