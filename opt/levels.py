"""Which passes run at each level, in which order, and what happens when one fails."""

import importlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from ..ops.constants import ConstantCache
from ..ops.ir.graph import Graph, Node
from ..ops.process.interrupts import uninterrupted
from ..proto.base.errors import InputError, warn_once
from .rewriting.context import Context, Pass
from .rewriting.events import Observer


class Stage(NamedTuple):
    """A pass: `name` in `passes.module`. Passes are named rather than imported here, because they need networkx."""

    level: int
    module: str
    name: str

    def load(self) -> Pass:
        return getattr(importlib.import_module(f".passes.{self.module}", __package__), self.name)


class Added(NamedTuple):
    """A user's pass."""

    level: int
    name: str
    run: Pass

    def load(self) -> Pass:
        return self.run


PIPELINE: list[Stage | Added] = [
    Stage(1, "redundancy", "remove_dead_nodes"),
    Stage(1, "folding", "fold_constants"),
    Stage(1, "noops", "remove_no_ops"),
    Stage(2, "shuffles", "recognize_channel_shuffles"),
    Stage(1, "shapes", "simplify_shapes"),
    Stage(2, "needed_sizes", "tie_sizes"),
    Stage(1, "transposes", "merge_transposes"),
    Stage(1, "text", "count_tokens_at_once"),
    Stage(1, "redundancy", "share_common_subexpressions"),
    # These come once no Shape reads a dequantized value, and before any pass that would change a quantizer's patterns.
    Stage(1, "dequantizing", "delay_dequantizing"),
    Stage(1, "integer_layers", "make_integer_layers"),
    Stage(1, "byte_arithmetic", "keep_bytes"),
    Stage(1, "lookups", "simplify_lookups"),
    Stage(1, "blocks", "keep_weights_packed"),
    Stage(1, "dequantizing", "dequantize_before_reordering"),
    Stage(1, "dequantizing", "fold_dequantized_constants"),
    # These two come before affine steps are moved, which would carry off parts of their formulas.
    Stage(2, "normalizations", "recognize_normalizations"),
    Stage(2, "activations", "recognize_activations"),
    Stage(1, "matrices", "matmul_to_dense"),
    Stage(1, "matrices", "fold_transposes_into_matmul"),
    # Merging comes first, so that a layer's weights are copied once however many steps follow it.
    Stage(1, "affine", "merge_affine_steps"),
    Stage(1, "weights", "fold_affine_into_previous_layer"),
    Stage(1, "weights", "fold_affine_into_next_layer"),
    Stage(1, "padding", "fold_pads_into_conv"),
    Stage(2, "matrices", "unflatten_layers"),
    Stage(2, "rotary", "recognize_rotary"),
    Stage(2, "attention", "fuse_attention"),
    Stage(2, "caching", "append_to_caches_in_place"),
    Stage(2, "projections", "merge_projections"),
    Stage(2, "epilogues", "fuse_residuals"),
    Stage(2, "epilogues", "move_activations_before_concat"),
    Stage(2, "epilogues", "fuse_activations"),
    Stage(2, "slices", "slice_early"),
    Stage(2, "shuffles", "move_shuffles_after_depthwise"),
    Stage(2, "layout", "use_channels_last"),
    # Chains come last: they hide their ops from every other pass.
    Stage(2, "chains", "fuse_elementwise_chains"),
]
PASS_NAMES = [stage.name for stage in PIPELINE]


def add_pass(added: Added, before: str) -> None:
    if added.name in PASS_NAMES:
        raise InputError(f"there is already a pass named '{added.name}'")
    if before not in PASS_NAMES:
        raise InputError(f"there is no pass named '{before}'; the passes are {', '.join(PASS_NAMES)}")
    position = PASS_NAMES.index(before)
    PIPELINE.insert(position, added)
    PASS_NAMES.insert(position, added.name)


def optimize(
    graph: Graph,
    level: int,
    *,
    disabled: Collection[str] = (),
    constants: ConstantCache | None = None,
    observer: Observer | None = None,
    on_failure: Callable[[], object] = lambda: None,
) -> Graph:
    """A graph with the same inputs as `graph`, and outputs that are equal position by position.

    disabled: names out of `PASS_NAMES` to leave out.
    constants: graphs that are optimized with the same cache share their folded weights.
    observer: is told of each rewrite, and of each one that was declined.
    on_failure: is called when a pass is skipped.
    """
    if unknown := sorted(set(disabled) - set(PASS_NAMES)):
        raise InputError(f"there is no pass named '{unknown[0]}'; the passes are {', '.join(PASS_NAMES)}")
    stages = [stage for stage in PIPELINE if stage.level <= level and stage.name not in disabled]
    with uninterrupted():
        try:
            passes = {stage.name: stage.load() for stage in stages}
        except Exception as error:  # a damaged installation raises more than ImportError
            warn_once("optimizer", f"the optimizer cannot be imported ({error}), so models run at level 0")
            on_failure()
            return graph
    shared = Context("", constants or ConstantCache())
    for name, run in passes.items():
        context = replace(shared, pass_name=name, events=None if observer is None else [])
        try:
            graph = _run_at_every_depth(run, graph, context)
        except Exception as error:
            warn_once(f"pass {name}", f"optimizer pass '{name}' failed and was skipped: {error!r}")
            on_failure()
            continue
        if observer is not None:
            for event in context.events or ():
                observer(event)
    return graph


def _run_at_every_depth(run: Pass, graph: Graph, context: Context) -> Graph:
    def with_subgraphs_done(node: Node) -> Node:
        done = {name: _run_at_every_depth(run, subgraph, context) for name, subgraph in node.subgraphs.items()}
        return replace(node, attrs=node.attrs | done) if done else node

    return run(replace(graph, nodes=tuple(map(with_subgraphs_done, graph.nodes))), context)
