"""Run a random model in every way, and compare each answer with the plain one."""

import contextlib
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from reliability.guards import checked, guarded
from reliability.random_caffe2 import random_caffe2
from reliability.random_int8 import random_int8
from reliability.random_onnx import random_onnx
from reliability.random_quantized import random_quantized

from recaffe.ops.ir.graph import Graph, NodeError, Value
from recaffe.ops.ir.sizes import Size, Symbol, evaluate, lower_bound, symbols_in
from recaffe.ops.ir.types import TensorType
from recaffe.predictor import FallbackWarning, InputError, Workspace, load
from recaffe.predictor.executing.instruments import Instruments, instrumented
from recaffe.predictor.planning import make_plan
from recaffe.predictor.planning.shapes import with_sizes
from recaffe.proto.base.errors import forget_warnings

MAX_MOVES = 8
TOLERANCE = 2e-4
"""Of the largest element, or of 1, which is the size of the inputs, where terms cancel."""


def random_case(seed, moves=None, is_varied=True):
    generate = random_onnx if seed % 3 == 0 else {2: random_quantized, 4: random_int8}.get(seed % 10, random_caffe2)
    return generate(seed, moves or 1 + seed // 3 % MAX_MOVES, is_varied)


def predictor_for(case, **options):
    parent = Workspace()
    parent.update(case.weights)
    predictor = load(*case.model, parent=parent, **options)
    assert predictor.config.level == predictor.config.optimization
    return predictor


@contextlib.contextmanager
def without_fallback():
    """An optimizer that fails only warns, and only once. Level 0 would then be compared with itself."""
    forget_warnings()
    with warnings.catch_warnings(action="error", category=FallbackWarning):
        yield


class PlainRun(NamedTuple):
    """Each node's numpy reference on arrays of its own: no optimizer, no planner and no kernel."""

    graph: Graph

    def __call__(self, inputs):
        arrays = dict(zip(self.graph.inputs, inputs, strict=True))
        for node in self.graph.nodes:
            runnable = replace(node, attrs=node.attrs | {name: PlainRun(g) for name, g in node.subgraphs.items()})
            operands = [x and arrays.get(x, x.data) for x in node.inputs]
            try:
                results = runnable.evaluate(operands)
            except NodeError:
                if not self.is_only_measured(node):
                    raise
                types = node.definition.infer([x if x is None else TensorType.of(x) for x in operands], node.attrs)
                results = [np.zeros(y.sizes, y.dtype) for y in types]
            arrays.update(zip(node.outputs, results, strict=True))
        assert_types_hold(arrays)
        return [arrays.get(y, y.data) for y in self.graph.outputs]

    def is_only_measured(self, node):
        """Whether the outputs need its sizes at most. Then no level runs it, and it may hold a bad index."""
        reached = set(node.outputs)
        for reader in self.graph.nodes:
            if reader.op != "Shape" and reached.intersection(reader.operands):
                reached.update(reader.outputs)
        return reached.isdisjoint(self.graph.outputs)


def assert_types_hold(arrays):
    """Each size and element that a type claims is the real one, and no symbol stands for two numbers."""
    symbols = {}
    for value, array in arrays.items():
        sizes = list(zip(value.type.dims, array.shape, strict=True))
        for size, actual in sizes:
            if isinstance(size, Size) and isinstance(size.atom, Symbol):
                symbols.setdefault(size.atom, actual)
        elements = zip(
            value.type.elements or (), array.ravel().tolist() if array.dtype.kind in "ib" else (), strict=False
        )
        for claim, actual in (*sizes, *elements):
            if claim is not None and symbols.keys() >= set(symbols_in(claim)):
                assert evaluate(claim, symbols) == actual >= lower_bound(claim), f"{value!r}: {claim!r} is {actual}"


def plain_answer(graph, feeds):
    return PlainRun(graph)([feeds[x.name] for x in graph.inputs])


def assert_close(answer, expected, way):
    for (name, got), want in zip(answer.items(), expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"{name} {way}: {got.shape} for {want.shape}"
        is_right = np.asarray(got == want)
        if want.dtype.kind == "f":
            slack = max(TOLERANCE, 4 * np.finfo(want.dtype).eps) * np.abs(want[np.isfinite(want)]).max(initial=1)
            is_right = np.isclose(got, want, rtol=0, atol=slack, equal_nan=True)
        assert is_right.all(), f"{name} {way}: {got[~is_right][:4]} for {want[~is_right][:4]}"


def is_of_a_node_that_may_go(refusal, as_written, feeds):
    """The optimizer may leave out an operator that is needed only for its sizes, and its checks with it."""
    try:
        plain = PlainRun(as_written.graph(feeds))
    except InputError:
        return False
    blamed = [node for node in plain.graph.nodes if str(node.origin) in refusal.place]
    return bool(blamed) and all(map(plain.is_only_measured, blamed))


def compare_at_other_sizes(feeds, as_written, optimized):
    """What was optimized and planned for one call serves the next, or refuses it if the net as written does."""
    try:
        unoptimized = as_written(feeds)
    except InputError as refusal:
        with contextlib.suppress(InputError):
            optimized(feeds)
            assert is_of_a_node_that_may_go(refusal, as_written, feeds), "level 2 takes sizes that level 0 refuses"
        return None
    graph = as_written.graph(feeds)
    # On plain numbers, so that a size which slips past the guards is refused here.
    with_sizes(
        graph.nodes,
        {x: Value(x.name, x.type.with_shape(feeds[x.name].shape)) for x in graph.inputs if not x.is_constant},
    )
    expected = plain_answer(graph, feeds)
    assert_close(unoptimized, expected, "at level 0 in other sizes")
    assert_close(answer := optimized(feeds), expected, "at level 2 in other sizes")
    return answer


def assert_same_bits(calls, predictor, way):
    for feeds, answer in calls:
        for name, y in predictor(feeds).items() if answer else ():
            assert np.array_equal(y, answer[name], equal_nan=y.dtype.kind == "f"), f"{name} depends on {way}"


@without_fallback()
def compare_on_one_graph(case):
    """For models whose fusions may move a byte: the kernels give what the references give on the optimized graph."""
    with checked(make_plan, None):
        predictor = predictor_for(case, device="cpu", threads=2)
        assert_close(predictor(case.feeds), plain_answer(predictor.graph(case.feeds), case.feeds), "at level 2")


@without_fallback()
def compare(case, on_vulkan=False, planner=make_plan, edit=None):
    """Returns the steps of the default level, on each device."""
    feeds = case.feeds
    with checked(planner, edit):
        as_written = predictor_for(case, optimization=0, device="cpu", threads=2)
        expected = plain_answer(as_written.graph(feeds), feeds)
        assert_close(as_written(feeds), expected, "at level 0")
        assert_close(predictor_for(case, optimization=2, device="reference")(feeds), expected, "in numpy at level 2")
        threaded = predictor_for(case, optimization=2, device="cpu", threads=3)
        answer = threaded(feeds)
        assert_close(answer, expected, "at level 2")
        steps = threaded.plan(feeds).steps
        calls = [(feeds, answer), *((x, compare_at_other_sizes(x, as_written, threaded)) for x in case.other_feeds)]
        if on_vulkan:
            warnings.filterwarnings("ignore", ".* runs on the CPU, because ", FallbackWarning)
            for level in 0, 1, 2:
                on_device = predictor_for(case, optimization=level, device="vulkan")
                assert_close(on_device(feeds), expected, f"on Vulkan at level {level}")
            for x in case.other_feeds:
                compare_at_other_sizes(x, as_written, on_device)
            steps = [*steps, *on_device.plan(feeds).steps]
    with guarded(planner):
        assert_close(predictor_for(case, optimization=1, device="cpu", threads=1)(feeds), expected, "at level 1")
        alone = predictor_for(case, optimization=2, device="cpu", threads=1)
        assert_same_bits(calls[::-1], alone, "the number of threads or the calls before")
    with instrumented(Instruments(planner)):  # as in production, where a second call needs no Python
        assert_same_bits(calls[1:] + calls, predictor_for(case, optimization=2, device="cpu", threads=2), "who runs it")
    return steps
