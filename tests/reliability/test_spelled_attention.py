"""What level 2 finds in a decoder's spelled-out attention, and that it changes no answer."""

import math
from collections import Counter

import pytest
from reliability.differential import compare, compare_at_other_sizes, predictor_for, without_fallback
from reliability.random_decoders import LOWEST, random_decoder
from reliability.test_differential import FIRST_SEED, GRAPHS
from samples import sampled

USUAL = {"turn": "halves", "turned": 8, "turns_first": False, "norm": False, "kv_heads": 2, "repeat": "expand"}
USUAL |= {"limit": "causal", "padding": "fed", "hidden": -math.inf, "masking": "add", "guard": "nan"}
USUAL |= {"cuts_mask": True, "sizes_from": "x", "last_only": False}


@without_fallback()
def optimized(**choices):
    """The nodes of the two layers, once they are known to answer as the model does."""
    case = random_decoder(0, **USUAL | choices)
    plain, fused = (predictor_for(case, device="reference", optimization=level) for level in (0, 2))
    for feeds in case.feeds, *case.other_feeds:
        compare_at_other_sizes(feeds, plain, fused)
    return fused.graph(case.feeds).nodes


def attentions(nodes):
    found = [node for node in nodes if node.op == "Attention"]
    assert found
    return found


@pytest.mark.parametrize(
    "choices",
    sampled(
        [
            {},
            {"turn": "interleaved", "turned": 4, "turns_first": True},
            {"turn": "paired halves", "turned": 4, "repeat": "tile"},
            {"turn": "paired neighbours", "repeat": "gather"},
            {"norm": True, "kv_heads": 1},
            {"sizes_from": "positions"},
        ],
        every=3,
    ),
    ids=str,
)
def test_a_layer_transposes_only_what_joins_its_cache(choices):
    nodes = optimized(**choices)
    ops = Counter(node.op for node in nodes)
    assert (ops["Dense"], ops["Rotary"], ops["Transpose"], ops["Tile"], ops["Neg"]) == (4, 4, 4, 0, 0)
    assert {node.attrs["kv_heads"] for node in attentions(nodes)} == {choices.get("kv_heads", 2)}


def test_near_misses_stay():
    nodes = optimized(turn="unsigned", repeat="cyclic")
    assert "Rotary" not in [node.op for node in nodes]
    assert {node.attrs["kv_heads"] for node in attentions(nodes)} == {4}


@pytest.mark.parametrize(
    ("choices", "mask", "has_reach"),
    sampled(
        [
            ({}, "by key", True),
            ({"limit": "window", "masking": "scatter", "cuts_mask": False}, "by key", True),
            ({"limit": "trilu", "padding": "ones"}, None, True),
            ({"limit": "strict", "padding": "none", "masking": "fill"}, None, True),
            ({"limit": "sinks", "padding": "none"}, "by query", True),
            ({"hidden": LOWEST, "padding": "ones", "masking": "product"}, None, True),
            ({"guard": "row", "padding": "none"}, None, True),
            ({"hidden": LOWEST}, "by query", False),  # a query may see padding alone
            ({"hidden": LOWEST, "limit": "strict", "padding": "none"}, "by query", False),  # the first sees nothing
            ({"guard": "none", "limit": "strict", "padding": "none"}, "by query", False),
            ({"hidden": -3.0, "padding": "none"}, "by query", False),
        ],
        every=3,
    ),
    ids=str,
)
def test_masks(choices, mask, has_reach):
    for node in attentions(optimized(**choices)):
        assert (node.input(3) and ("by key" if node.input(3).type.shape[-2] == 1 else "by query")) == mask
        assert bool(node.input(5)) == has_reach


@pytest.mark.parametrize("hidden", [-math.inf, LOWEST])
def test_the_layers_share_one_mask(hidden):
    choices = [node for node in optimized(hidden=hidden) if node.op == "Where" and node.output.type.dtype.kind == "f"]
    assert len(choices) == 1


def test_the_last_layer_runs_on_the_last_position():
    nodes = optimized(last_only=True)
    assert nodes[-1].op == "Dense"
    assert [node.op for node in nodes[-3:-1]] == ["Slice", "Slice"]


SEEDS = range(FIRST_SEED, FIRST_SEED + (GRAPHS // 10 or 6))


@pytest.mark.parametrize("seed", SEEDS if GRAPHS else sampled(SEEDS, every=6))
def test_random_decoders(seed):
    case = random_decoder(seed)
    try:
        compare(case)
    except Exception as error:
        error.add_note(case.text)
        raise
