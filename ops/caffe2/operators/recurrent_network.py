"""RecurrentNetwork: a step net that runs in a loop, linked to the rows of its sequences and states."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...ir.builder import Builder
from ...ir.graph import Value
from ...ir.schema import checked_count, require
from ...ir.subgraphs import add_loop
from ...ir.types import BOOL, INT32, INT64
from ..arguments import Ints, Names, require_argument
from ..steps import Scope
from ..table import LazyValue, operator
from .common import (
    as_vector,
    converted,
    cut,
    reshaped,
    row_shape,
    rows_at,
    size_of,
    size_vector,
)
from .control import Blobs, Subnet


class StepWindow(NamedTuple):
    """At step t, the blob `inner` is `window` rows of `outer`, from row t + `offset` on."""

    inner: str
    outer: str
    offset: int
    window: int


@dataclass(frozen=True, kw_only=True)
class Routes:
    recurrent_states: Names = ()
    initial_recurrent_state_ids: Ints = ()
    link_internal: Names = ()
    link_external: Names = ()
    link_offset: Ints = ()
    link_window: Ints = ()
    alias_src: Names = ()
    alias_dst: Names = ()
    alias_offset: Ints = ()
    timestep: str = "timestep"

    def __post_init__(self) -> None:
        for lists in (
            (self.recurrent_states, self.initial_recurrent_state_ids),
            (self.link_internal, self.link_external, self.link_offset, self.link_window or self.link_offset),
            (self.alias_src, self.alias_dst, self.alias_offset),
        ):
            require_argument(len(set(map(len, lists))) == 1, "the lists of states, links or aliases differ in length")

    @property
    def links(self) -> list[StepWindow]:
        windows = self.link_window or [1] * len(self.link_offset)
        return list(map(StepWindow, self.link_internal, self.link_external, self.link_offset, windows))

    def written_link(self, state: str) -> StepWindow:
        """The state's newest row, which each step computes. Its offset is the number of initial rows."""
        links = [link for link in self.links if link.outer == state]
        newest = max(links, key=lambda link: link.offset, default=None)
        require_argument(newest and newest.offset >= 1 and newest.window == 1, f"no link writes the state '{state}'")
        assert newest is not None
        return newest


def _initial_rows(b: Builder, state: Value, rows: int, batch: Value) -> Value:
    """A vector serves the whole batch."""
    require(1 <= state.type.rank <= 3, "the initial state {0} must have 1 to 3 axes", state.type)
    shape = size_vector(b, [rows], batch, size_of(b, state, -1))
    return b.add("Expand", state, shape) if state.type.rank == 1 else b.add("Reshape", state, shape)


def _window_at(b: Builder, sequence: Value, step: Value, link: StepWindow) -> Value:
    if (link.offset, link.window) == (0, 1):  # the form for which the loop copies no more than that row
        return b.add("Unsqueeze", rows_at(b, sequence, step), axes=(0,))
    offsets = range(link.offset, link.offset + checked_count(link.window))
    return rows_at(b, sequence, b.add("Add", step, b.constant(offsets, INT64)))


@operator("RecurrentNetwork", outputs=math.inf)
def recurrent_network(
    b: Builder, sequence: Value, *others: Value, scope: Scope, step_net: Subnet, routes: Routes
) -> list[LazyValue]:
    """A state has a row for each step, after its initial rows. The loop carries as many of the newest as those."""
    inputs, states = (sequence, *others), routes.recurrent_states
    outside, steps, batch = dict(zip(scope.reads, inputs, strict=True)), size_of(b, sequence), size_of(b, sequence, 1)
    require_argument(
        all(0 <= i < len(inputs) for i in routes.initial_recurrent_state_ids), "an initial state is no input"
    )
    newest = [routes.written_link(state) for state in states]
    sources = [inputs[position] for position in routes.initial_recurrent_state_ids]
    initial = [_initial_rows(b, source, link.offset, batch) for source, link in zip(sources, newest, strict=True)]

    def body(step: Value, carried: Sequence[Value]) -> list[Value]:
        blobs = outside | {routes.timestep: converted(b, as_vector(b, step), INT32)}
        for link in routes.links:
            if link.outer not in states:
                require_argument(
                    link.outer in outside, f"the link to '{link.outer}' is to neither a state nor an input"
                )
                blobs[link.inner] = _window_at(b, outside[link.outer], step, link)
            elif link not in newest:
                blobs[link.inner] = cut(b, carried[states.index(link.outer)], 0, link.offset, link.offset + link.window)
        after: Blobs = step_net(b, blobs)
        nexts, new_rows = [], []
        for link, recent in zip(newest, carried, strict=True):
            require_argument(link.inner in after, f"the step net does not write '{link.inner}'")
            new_rows.append(reshaped(b, after[link.inner], row_shape(b, recent)))
            row = b.add("Unsqueeze", new_rows[-1], axes=(0,))
            nexts.append(row if link.offset == 1 else b.add("Concat", cut(b, recent, 0, 1), row, axis=0))
        return [b.constant(True, BOOL), *nexts, *new_rows]

    stacks = add_loop(b, steps, b.constant(True, BOOL), initial, body)[len(states) :]
    whole = dict(outside)
    for state, first, stack in zip(states, initial, stacks, strict=True):
        whole[state] = b.add("Concat", first, reshaped(b, stack, steps, row_shape(b, first)), axis=0)

    def output(name: str) -> Value:
        require_argument(name in routes.alias_dst, f"no alias gives the output '{name}'")
        index = routes.alias_dst.index(name)
        require_argument(routes.alias_src[index] in whole, f"the alias '{name}' is of neither a state nor an input")
        return cut(b, whole[routes.alias_src[index]], 0, routes.alias_offset[index])

    return [functools.partial(output, name) for name in scope.writes]
