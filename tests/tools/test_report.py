"""What a report says about a model."""

from xml.etree import ElementTree

import numpy as np
import pytest
from nets import init_net, net, operator
from text_models import parsed

from recaffe.predictor import load, tools
from recaffe.predictor.tools.reporting.diagram import Box, Diagram
from recaffe.predictor.tools.reporting.folding import MOST_MEMBERS, Group, fold
from recaffe.predictor.tools.reporting.sheets import draw
from recaffe.predictor.tools.short_names import short_names

NAME = '</script>"&lt;\\N$data'


def report_of(graph, inputs, **weights):
    return tools.report(load(parsed(graph, **weights), device="reference"), inputs, runs=1)


def fates(report):
    return {box.name: box.kind for box in report.before.boxes if box.kind != "end"}


def step(report, op):
    (box,) = [box for box in report.after.boxes if box.op == op]
    return box


def operators(report, op):
    return [report.before.boxes[index].name for index in step(report, op).operators]


@pytest.fixture
def report(convnet):
    weights, predict = convnet[0]
    predictor = load(weights, net(*predict.op, operator("Exp", "prob", NAME)), disabled_passes=["pipeline_rows"])
    return tools.report(predictor, convnet[1], title=NAME, runs=1)


def test_the_graphs_are_connected_and_the_arenas_blocks_do_not_collide(report):
    for diagram in report.before, report.after:
        assert sorted(target for _, target in diagram.arrows) == list(range(1, len(diagram.boxes)))
    (arena,) = report.arenas
    for a in arena.blocks:
        meeting = [b for b in arena.blocks if a.first <= b.last and b.first <= a.last]
        assert [b for b in meeting if a.start < b.start + b.nbytes and b.start < a.start + a.nbytes] == [a]


def test_a_transpose_that_the_optimizer_adds_stands_for_no_operator(report):
    first = next(box for box in report.after.boxes if box.op == "Transpose")
    assert (first.operators, first.facts["added"]) == (
        [],
        "by use_channels_last, for Conv 'conv' (op 0 of net 'predict')",
    )
    assert [report.before.boxes[index].op for index in step(report, "Conv").operators] == ["Conv", "Relu"]


def test_graphviz_shows_names_as_they_are(report, need):
    drawing = need("pygraphviz").AGraph(string=report.dot()).draw(format="svg", prog="dot")
    assert NAME in ElementTree.fromstring(drawing).itertext()


def test_every_operator_has_a_fate_and_a_step():
    graph = """g (float[n,4] x) => (float[n,4] y) {
        turned = Transpose(w)
        same = Identity(x)
        product = MatMul(same, turned)
        positive = Relu(product)
        shape = Shape(x)
        alike = Reshape(positive, shape)
        y = Softmax(alike)
    }"""
    report = report_of(graph, {"x": np.ones((2, 4), "f4")}, w=np.eye(4, dtype="f4"))
    assert fates(report) == {
        "turned": "folded",
        "same": "removed",
        "product": "fused",
        "positive": "fused",
        "shape": "sizes",
        "alike": "removed",
        "y": "step",
    }
    assert operators(report, "Dense") == ["turned", "same", "product", "positive", "shape", "alike"]
    assert operators(report, "Softmax") == ["shape", "alike", "y"]


@pytest.mark.parametrize(("rate", "taken", "other"), [(16, "sine", "cosine"), (8, "cosine", "sine")])
def test_the_operators_of_branches_have_boxes(rate, taken, other):
    graph = """g (float[n] x, int64 rate) => (float[n] y) {
        fast = Equal(rate, sixteen)
        y = If(fast) <then_branch = a () => (float[n] sine) { sine = Sin(x) },
                      else_branch = b () => (float[n] cosine) { cosine = Cos(x) }>
    }"""
    report = report_of(graph, {"x": np.ones(3, "f4"), "rate": np.array(rate)}, sixteen=np.array(16))
    assert fates(report) == {"fast": "sizes", "y": "sizes", taken: "step", other: "idle"}
    (box,) = [box for box in report.before.boxes if box.name == taken]
    assert (box.type, operators(report, box.op)) == ("float32[3]", [taken])
    groups = [member for member in fold(report.before).members if isinstance(member, Group)]
    assert sorted(group.title for group in groups) == ["If else_branch", "If then_branch"]


def test_the_operators_of_a_caffe2_branch_have_boxes():
    branches = {"then_net": net(operator("Sin", "x", "y")), "else_net": net(operator("Cos", "x", "y"))}
    predictor = load(init_net(), net(operator("If", ["on", "x"], "y", **branches)), device="reference")
    report = tools.report(predictor, {"x": np.ones(3, "f4"), "on": np.array(True)}, runs=1)
    assert {box.op: box.kind for box in report.before.boxes if box.within} == {"Sin": "step", "Cos": "idle"}


def test_a_buffer_is_named_after_the_value_that_fills_it():
    graph = """g (float[1,8] x) => (float[1,16] y) {
        a = Sin(x)
        b = Cos(x)
        both = Concat<axis = 1>(a, b)
        y = MatMul(both, w)
    }"""
    report = tools.report(load(parsed(graph, w=np.eye(16, dtype="f4"))), {"x": np.ones((1, 8), "f4")}, runs=1)
    largest = max(report.arenas[0].blocks, key=lambda block: block.nbytes)
    assert (largest.name, largest.others, report.after.boxes[largest.box].op) == ("both", ["a", "b"], "Concat")


def chain(*names_and_ops):
    diagram = Diagram()
    for name, op in names_and_ops:
        diagram.add(Box("step", op, name), range(len(diagram.boxes))[-1:])
    return diagram


def assert_readable_and_whole(group, count):
    def largest(group):
        return max([len(group.members), *(largest(member) for member in group.members if isinstance(member, Group))])

    assert largest(group) <= MOST_MEMBERS
    assert sorted(group.boxes()) == list(range(count))


def test_a_large_graph_folds_by_scope():
    layers = [(f"/encoder/layer.{n}/x{i}" if i != 9 else f"onnx::{n}", "Add") for n in range(6) for i in range(50)]
    top = fold(chain(("/first", "Gather"), *layers))
    assert [getattr(member, "title", member) for member in top.members] == [0, *(f"layer.{n}" for n in range(6))]
    assert [len(group.members) for group in top.members[1:]] == [50] * 6


def test_a_large_graph_without_scopes_folds_by_repeated_block():
    block = ["Conv", "Relu", "Conv", "Add", "Relu", "Pad", "Conv", "Mul", "Tanh", "Conv", "Exp"]
    top = fold(chain(*((f"x{i}", op) for i, op in enumerate(["Cast", *block * 20, "Softmax"]))))
    assert [getattr(member, "title", member) for member in top.members[:3]] == [0, "block 1 of 20", "block 2 of 20"]
    assert_readable_and_whole(top, 222)


def test_what_every_layer_reads_says_how_many_arrows_it_leaves_out(need):
    need("pygraphviz")
    diagram = chain(*((f"x{i}", "Add") for i in range(10)))
    diagram.arrows += [(0, reader) for reader in range(2, 10)]
    (sheet,) = draw(diagram, {box.name: box.name for box in diagram.boxes})
    assert sheet["shapes"][0]["lines"][-1] == "→ also to 7 more"
    assert [reader for source, reader in sheet["arrows"] if source == 0] == [1, 2]


@pytest.mark.parametrize("name", ["x{}", "one/x{}", "s{}/x"])
@pytest.mark.parametrize("kinds", [1, 1000])
def test_any_graph_folds_into_small_groups(name, kinds):
    ops = np.random.default_rng(0).integers(kinds, size=5000)
    assert_readable_and_whole(fold(chain(*((name.format(i), str(op)) for i, op in enumerate(ops)))), 5000)


def test_short_names_keep_what_tells_layers_apart():
    ends = "attention/output/dense/Add", "output/dense/Add", "attention/self/query/Add"
    names = [f"/model/encoder/layer.{n}/{end}_output_0" for n in range(12) for end in ends]
    labels = short_names(names, 32)
    assert len(set(labels.values())) == len(names)
    assert all(len(label) <= 32 and name.split("/")[3] in label for name, label in labels.items())
    assert short_names(["conv1", "a" * 30 + "z" * 30], 7) == {"conv1": "conv1", "a" * 30 + "z" * 30: "aaa…zzz"}
