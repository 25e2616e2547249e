"""The differential test can fail: it finds each of these faults, planted one at a time."""

import sys

import numpy as np
import pytest
from registrations import undone_afterwards
from reliability.differential import compare, random_case
from reliability.plan_checker import BadPlanError, is_stored
from reliability.random_nets import Case
from reliability.spoiling import spoiling, with_params
from samples import sampled
from text_models import parsed

from recaffe.ops.buffers import ARENA, HOST
from recaffe.ops.cpu.kernels.attention import Attention
from recaffe.ops.cpu.kernels.integer_operands import Margins
from recaffe.ops.cpu.kernels.pipeline import Pipeline
from recaffe.ops.cpu.kernels.product import Product
from recaffe.ops.cpu.kernels.winograd import Winograd
from recaffe.ops.cpu.launch import NOWHERE, floats
from recaffe.ops.defs.epilogue import ACTIVATIONS, EPILOGUE_OPS, Activation
from recaffe.ops.ir.graph import NodeError
from recaffe.ops.process.pages import CACHE_LINE
from recaffe.opt.passes.affine import affine_step
from recaffe.opt.passes.layers import Layer
from recaffe.predictor import FallbackWarning, InputError
from recaffe.predictor.extend import Match, Operand, Rules, register_pass, rule
from recaffe.predictor.planning import make_plan
from recaffe.predictor.planning.fences import set_fences
from recaffe.predictor.planning.slots import pack

WRONG_ANSWER = r"at level \d|depends on the number of threads"
ANY_MODELS = range(400)
ONNX_MODELS = range(0, 1200, 3)
"""Only these compute with sizes."""
QUANTIZED_MODELS = [seed for seed in range(2, 1200, 10) if seed % 3]


def first_to_fail(error, match, planner=make_plan, seeds=ANY_MODELS, edit=None, likely=0):
    """The `likely` seed is tried first, which only shortens the search."""
    with pytest.raises(error, match=match):
        for seed in sorted(seeds, key=lambda seed: seed != likely):
            compare(case := random_case(seed, is_varied=False), planner=planner, edit=edit)
    return case


@rule(affine_step(Match(EPILOGUE_OPS, name="node"), "step"))
def lose_the_bias_in_folding(site, step, node):
    layer = Layer.of(node)
    if layer.has_epilogue or not (layer.bias and layer.bias.is_constant):
        return None
    bare = layer._replace(bias=None).build(site)
    return site.rebuild(step, *(bare if x is node.output else x for x in step.inputs)).output


@rule(Match("Pad", Operand("x")))
def take_a_pad_for_a_no_op(site, x):
    return x


@rule(Match("Shape", Match(("Add", "Sub", "Mul"), Operand("x"), name="node", shared=True)))
def take_sizes_that_broadcast_to_be_equal(site, node, x):
    return site.add("Shape", x) if x.type.rank == node.output.type.rank and not x.is_constant else None


@rule(Match("Reshape", Operand("x"), Operand("shape"), name="node"))
def take_a_size_not_to_be_0(site, node, x, shape):
    is_computed = not shape.is_constant and 0 not in (shape.type.content or ())
    return site.rebuild(node, x, shape, zero_copies=False).output if is_computed and node.attrs["zero_copies"] else None


@rule(Match(ACTIVATIONS - {"PRelu"}, Match(EPILOGUE_OPS, name="node"), name="second"))
def let_an_activation_replace_another(site, second, node):
    layer = Layer.of(node)
    activation = Activation(second.op, tuple(sorted(second.attrs.items())))
    return layer.build(site, activation=activation) if layer.has_activation else None


@rule(Match("Quantize", Match("Dequantize", Operand("x")), name="node"))
def drop_any_requantizing(site, node, x):
    return x if x.type.dtype == node.output.type.dtype else None


@rule(Match("QuantizedSum", name="node"))
def round_ties_up(site, node):
    """The least fault that there is: it moves a few bytes by one step."""
    return None if node.attrs["offset"] else site.rebuild(node, *node.inputs, offset=1e-3).output


@pytest.mark.parametrize(
    ("wrong", "before", "seeds", "likely"),
    [
        (lose_the_bias_in_folding, "fold_affine_into_previous_layer", ANY_MODELS, 11),
        (take_a_pad_for_a_no_op, "remove_no_ops", ANY_MODELS, 1),
        (take_sizes_that_broadcast_to_be_equal, "simplify_shapes", ONNX_MODELS, 282),
        (take_a_size_not_to_be_0, "simplify_shapes", ONNX_MODELS, 51),
        (let_an_activation_replace_another, "move_shuffles_after_depthwise", ANY_MODELS, 13),
        (drop_any_requantizing, "keep_bytes", QUANTIZED_MODELS, 32),
        (round_ties_up, "simplify_lookups", QUANTIZED_MODELS, 112),
    ],
    ids=lambda x: x.rewrite.__name__ if hasattr(x, "rewrite") else "",
)
def test_a_fault_in_a_pass_is_found(wrong, before, seeds, likely):
    with undone_afterwards():
        register_pass("wrong", Rules(wrong), before=before)
        case = first_to_fail(
            (AssertionError, InputError), f"{WRONG_ANSWER}|cannot be reshaped", seeds=seeds, likely=likely
        )
    compare(case)


def scale_the_filters_by_a_percent(launch):
    return with_params(launch, filters=floats(launch.params.filters.base * 1.01))


def skip_a_row(launch):
    return with_params(launch, rows=launch.params.rows - 1)


def swap_the_bounds_of_clip(launch):
    out = launch.params.out
    if out.activation != "Clip" or np.isinf(out.first_attr):  # with no upper bound, it stands for Relu or for none
        return launch
    return with_params(launch, out=out._replace(first_attr=out.second_attr, second_attr=out.first_attr))


def lose_the_scale(launch):
    return with_params(launch, scale=1.0)


def pad_bytes_with_zeros(launch):
    return with_params(launch, fill=NOWHERE)


def leave_out_a_task(launch):
    return launch._replace(tasks=max(launch.tasks - 1, 1))


@pytest.mark.parametrize(
    ("record", "spoil", "likely"),
    sampled(
        [
            (Winograd, scale_the_filters_by_a_percent, 29),
            (Pipeline, skip_a_row, 59),
            (Product, swap_the_bounds_of_clip, 7),
            (Attention, lose_the_scale, 6),
            (Margins, pad_bytes_with_zeros, 22),
            (object, leave_out_a_task, 6),
        ],
        every=3,
    ),
)
def test_a_fault_in_a_kernel_is_found(record, spoil, likely):
    compare(first_to_fail(AssertionError, WRONG_ANSWER, spoiling(record, spoil), likely=likely))


def lay_out_again(plan):
    """So that addresses and fences agree with an edit, which is then the plan's only fault."""
    buffers = [*(place.buffer for place in plan.places.values()), *(t for step in plan.steps for t in step.temporaries)]
    plan.arena_sizes = {HOST: pack([x for x in dict.fromkeys(buffers) if x.home == ARENA], CACHE_LINE)}
    set_fences(plan.steps, plan.places, {HOST: CACHE_LINE})


def set_no_fence_before_reuse(plan):
    for step in plan.steps:
        step.reuse_fence = -1


def set_read_fences_a_step_early(plan):
    for step in plan.steps:
        step.read_fence -= 1


def free_buffers_a_step_early(plan):
    for buffer in {place.buffer for place in plan.places.values()}:
        buffer.last -= 1
    lay_out_again(plan)


def overwrite_a_live_input(plan):
    """As an elementwise step may where it is the last to read that."""
    for step in plan.steps:
        x, y = step.node.inputs[0], step.node.outputs[0]
        is_read_later = any(x in later.node.operands for later in plan.steps[step.index + 1 :])
        if step.node.definition.kind == "elementwise" and is_stored(x) and x.type == y.type and is_read_later:
            live, own = plan.places[x], plan.places[y]
            plan.places.update({value: live for value, place in plan.places.items() if place == own})
            live.buffer.last = max(live.buffer.last, own.buffer.last)
            lay_out_again(plan)
            break


def drop_the_pitch_of_parts(plan):
    plan.places.update({value: place._replace(pitch=None) for value, place in plan.places.items()})
    lay_out_again(plan)


@pytest.mark.parametrize(
    ("edit", "finding"),
    sampled(
        [
            (set_no_fence_before_reuse, "does not wait before it writes"),
            (set_read_fences_a_step_early, "does not wait for what it reads"),
            (free_buffers_a_step_early, "writes over|is gone"),
            (overwrite_a_live_input, "is gone when"),
            (drop_the_pitch_of_parts, "writes over|is gone"),
        ],
        every=2,
    ),
)
def test_a_fault_in_a_plan_is_found(edit, finding):
    compare(first_to_fail(BadPlanError, finding, edit=edit), edit=lay_out_again)


def test_a_bad_index_that_every_level_misses_is_found():
    model = parsed("""
        g (float[N,T] x, int64[K] i) => (float[A,B] y) { a = Gather<axis = 1>(x, i)  y = Neg(a) }""")
    calls = [{"x": np.ones(shape, "f4"), "i": np.array([2])} for shape in [(2, 3), (0, 2)]]
    compare(case := Case((model,), {}, calls[0], calls[1:], ""))
    with pytest.raises(NodeError, match="index 2 is out of range"):
        compare(case, planner=lambda stage, backends: make_plan(stage._replace(graph=stage.graph.pruned()), backends))


def assert_no_case_passes(cause):
    """Not even after the warning has been given, nor where warnings are ignored."""
    for seed in 0, 1:
        with pytest.raises(FallbackWarning, match=cause):
            compare(random_case(seed, is_varied=False))


@pytest.mark.filterwarnings("ignore::recaffe.predictor.FallbackWarning")
def test_a_pass_that_raises_is_found(registries):
    register_pass("broken", lambda graph, context: 1 / 0, level=2)
    assert_no_case_passes("'broken' failed")


@pytest.mark.filterwarnings("ignore::recaffe.predictor.FallbackWarning")
def test_an_optimizer_that_cannot_be_imported_is_found(monkeypatch):
    monkeypatch.setitem(sys.modules, "recaffe.opt.passes.chains", None)
    assert_no_case_passes("cannot be imported")
