"""Who computes and who reads each value of a graph."""

from collections.abc import Iterator

import networkx as nx

from ...ops.ir.graph import Graph, Node, Value

_CALLER = "caller"
"""The vertex that reads the graph's outputs."""


class View:
    """A networkx graph with edges from each node to its outputs, and from each computed or fed value to its readers.

    A sweep keeps it current as it rewrites; the Graph that it was made from does not change.
    """

    def __init__(self, graph: Graph) -> None:
        self.digraph: nx.DiGraph = nx.DiGraph()
        for position, node in enumerate(graph.nodes):
            self.add(node, position)
        for value in graph.outputs:
            self._add_uses(value, _CALLER, 1)

    def __contains__(self, node: Node) -> bool:
        return node in self.digraph

    def producer(self, value: Value | None) -> Node | None:
        return next(self.digraph.predecessors(value), None) if value in self.digraph else None

    def readers(self, value: Value) -> Iterator[Node]:
        return (reader for reader in self.digraph.successors(value) if reader is not _CALLER)

    def is_output(self, value: Value) -> bool:
        return self.digraph.has_edge(value, _CALLER)

    def is_used_once(self, value: Value) -> bool:
        """Whether `value` is one input of one node, and nothing else."""
        readers = self.digraph.succ[value]
        return len(readers) == 1 and _CALLER not in readers and next(iter(readers.values()))["uses"] == 1

    def position(self, node: Node | None) -> int:
        """Later nodes have higher positions. Nodes that replaced one node share its position."""
        return -1 if node is None else self.digraph.nodes[node]["position"]

    def add(self, node: Node, position: int) -> None:
        self.digraph.add_node(node, position=position)
        for value in node.operands:
            self._add_uses(value, node, 1)
        for value in node.outputs:
            self.digraph.add_edge(node, value)

    def remove(self, node: Node) -> None:
        self.digraph.remove_node(node)

    def exchange(self, old: Node, new: Node) -> None:
        """For a node with the same outputs."""
        if new is not old:
            self.add(new, self.position(old))
            self.remove(old)

    def redirect(self, old: Value, new: Value) -> None:
        """Count the readers of `old` as readers of `new`."""
        for reader, edge in self.digraph.succ[old].items():
            self._add_uses(new, reader, edge["uses"])
        self.digraph.remove_node(old)

    def remove_unread(self, values: list[Value]) -> list[Node]:
        """Remove and return the producers of `values` if nothing reads them any more, and so on up the graph."""
        pending, removed = list(values), []
        while pending:
            node = self.producer(pending.pop())
            if node is not None and not any(self.digraph.succ[value] for value in node.outputs):
                self.digraph.remove_nodes_from([node, *node.outputs])
                pending += node.operands
                removed.append(node)
        return removed

    def _add_uses(self, value: Value, reader: Node | str, uses: int) -> None:
        if not value.is_constant:
            earlier = self.digraph.get_edge_data(value, reader)
            self.digraph.add_edge(value, reader, uses=uses + (earlier["uses"] if earlier else 0))
