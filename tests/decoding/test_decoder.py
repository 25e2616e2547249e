import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from samples import sampled
from tiny_decoders import CONTEXT, VOCABULARY, plain_logits, save_decoder

from recaffe.predictor import InputError, ModelError, Predictor, UnsupportedError
from recaffe.predictor.decoding import Decoder, language_model
from recaffe.predictor.runtime import Frame, registers

TOKENS = np.random.default_rng(1).integers(VOCABULARY, size=CONTEXT).tolist()
KINDS = ["spelled", "grouped"]


@pytest.fixture(scope="module", params=KINDS)
def folder(request, tmp_path_factory):
    return save_decoder(tmp_path_factory.mktemp(request.param), request.param)


@pytest.fixture(scope="module")
def expected(folder):
    return plain_logits(folder, TOKENS)


@pytest.fixture(scope="module")
def shared(folder):
    return Decoder(folder, threads=2)


@pytest.fixture
def decoder(shared):
    return shared.session()


def follows(decoder, expected, *counts):
    for count in counts:
        stop = decoder.length + count
        logits = decoder.feed(TOKENS[decoder.length : stop])
        np.testing.assert_allclose(logits, expected[stop - 1], rtol=1e-4, atol=5e-5, strict=True)


def steps_of(decoder):
    store = np.zeros((1, decoder.predictor.config.net.block_floats), np.float32)
    return decoder.predictor.plan([np.array([[1]]), np.array(3), store]).steps


def ops_of(decoder):
    return [step.op for step in steps_of(decoder)]


@pytest.mark.parametrize("level", sampled([0, 1, 2], every=2))
@pytest.mark.parametrize("device", ["cpu", "reference"])
def test_every_level_and_device_gives_the_plain_models_logits(folder, expected, level, device):
    decoder = Decoder(folder, optimization=level, device=device)
    follows(decoder, expected, 5, 1, 1, 3, 117, 1, 1, 7)
    decoder.rewind(4)
    decoder.feed([9] * 130)
    decoder.rewind(4)
    follows(decoder, expected, 1, 6)
    assert ops_of(decoder).count("CachedAttention") == (2 if level == 2 else 0)


def test_one_native_plan_serves_a_whole_context(folder, expected, monkeypatch):
    monkeypatch.setenv("RECAFFE_MODEL_CACHE", "off")
    decoder = Decoder(folder)
    follows(decoder, expected, 1, 2, 290, *[1] * 100, 207)
    assert decoder.predictor.plans_made == 1
    assert {step.backend.id for step in steps_of(decoder)} == {"cpu"}
    assert not {"Transpose", "ReadCache", "WriteCache", "ExtendCache"} & set(ops_of(decoder))


def test_a_token_of_a_new_length_needs_no_frame(folder, expected, monkeypatch):
    decoder = Decoder(folder, threads=1)
    follows(decoder, expected, 200)
    monkeypatch.delattr(Frame, "run")
    follows(decoder, expected, 1, 1, 1)


def test_the_store_grows_and_is_never_copied_for_a_call(decoder, expected, monkeypatch):
    monkeypatch.setattr(language_model, "FIRST_STORE_BYTES", 0)
    monkeypatch.setattr(registers, "LARGE_BYTES", 2**40)
    follows(decoder, expected, 100, 156, 1, 1, 300)
    decoder.reset()
    follows(decoder, expected, 2, 1)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ([], "no token"),
        ([1, -1], "token -1 is out of range"),
        ([1] * 300 + [VOCABULARY], "token 260 is out of range"),
        ([2**70], "out of range"),
        ([1.0], "holds 1.0"),
        ([True], "holds True"),
        (np.ones((1, 2), int), "flat list"),
        ("hello", "tokenizer"),
        (5, "list of ints"),
        ([1] * (CONTEXT - 4), "context is full"),
    ],
)
def test_a_refused_call_leaves_no_trace(decoder, expected, wrong, message):
    follows(decoder, expected, 5)
    with pytest.raises(InputError, match=message):
        decoder.feed(wrong)
    assert decoder.tokens == TOKENS[:5]
    follows(decoder, expected, 1)


def test_ctrl_c_between_chunks_leaves_no_trace(decoder, expected, monkeypatch):
    follows(decoder, expected, 5)
    call, counts = Predictor.__call__, []

    def interrupted(predictor, inputs):
        counts.append(inputs[0].size)
        outputs = call(predictor, inputs)
        if len(counts) == 2:
            raise KeyboardInterrupt
        return outputs

    monkeypatch.setattr(Predictor, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        decoder.feed([7] * 550)
    assert counts == [256, 256]
    assert decoder.length == 5
    follows(decoder, expected, 1, 130)


@pytest.mark.parametrize("length", [-1, 3, 1.0, None])
def test_it_goes_back_only_to_a_length_that_it_had(decoder, length):
    decoder.feed(np.array([1, 2], np.uint8))
    with pytest.raises(InputError, match="from 0 to 2"):
        decoder.rewind(length)


def test_generated_tokens_join_the_conversation_until_a_stop_token(folder, decoder):
    said = list(decoder.generate(TOKENS[:5], 12, stop_tokens=[]))
    assert decoder.tokens == TOKENS[:5] + said
    assert said == plain_logits(folder, decoder.tokens)[4:-1].argmax(axis=1).tolist()
    decoder.reset()
    before = said[: said.index(said[-1])]
    assert list(decoder.generate(TOKENS[:5], stop_tokens=said[-1:])) == before
    assert decoder.tokens == TOKENS[:5] + before


def test_a_seed_fixes_the_text(decoder):
    first, again, other = (list(decoder.session().generate([3], 9, temperature=2, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other


def test_generating_stops_at_a_full_context_or_a_changed_conversation(decoder):
    with pytest.raises(InputError, match="context is full"):
        list(decoder.generate(TOKENS[:-2], stop_tokens=[]))
    assert decoder.length == CONTEXT
    decoder.reset()
    tokens = decoder.generate([3], stop_tokens=[])
    decoder.reset()
    with pytest.raises(InputError, match="changed"):
        next(tokens)


def test_threads_have_conversations_of_their_own_or_take_turns(folder, decoder, expected):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda count: follows(decoder.session(), expected, count, *[1] * 20), [1, 9, 120]))
        list(pool.map(lambda token: decoder.feed([token, token]), range(40)))
    assert sorted(decoder.tokens[::2]) == list(range(40))
    np.testing.assert_allclose(decoder.feed([1]), plain_logits(folder, decoder.tokens)[-1], rtol=1e-4, atol=5e-5)


def test_changed_weights_read_the_conversation_again(tmp_path):
    decoder = Decoder(save_decoder(tmp_path, "spelled"))
    decoder.feed(TOKENS[:9])
    workspace = decoder.predictor.config.workspace
    workspace["wk0"] = -workspace["wk0"]
    np.testing.assert_array_equal(decoder.feed(TOKENS[9:10]), decoder.session().feed(TOKENS[:10]))


def test_a_pickle_goes_on_by_itself(decoder, expected):
    follows(decoder, expected, 9)
    follows(pickle.loads(pickle.dumps(decoder)), expected, 1, 2)
    assert decoder.length == 9


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_write_to_its_parents_cache(decoder, expected):
    follows(decoder, expected, 9)
    if not (child := os.fork()):
        try:
            follows(decoder, expected, 1)
            decoder.reset()
            decoder.feed([7] * 9)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    follows(decoder, expected, 1)


@pytest.mark.parametrize("options", [{"ids": "int32"}, {"positions": "cache_position"}, {"merged": True}], ids=str)
def test_other_inputs_are_made(tmp_path, options):
    decoder = Decoder(save_decoder(tmp_path, "spelled", **options))
    follows(decoder, plain_logits(tmp_path, TOKENS[:9]), 5, 1, 3)
    assert ops_of(decoder).count("CachedAttention") == 2


def test_a_merged_branch_without_a_causal_mask_is_fed_single_tokens(tmp_path):
    edits = [("LessOrEqual(keys, rows)", "LessOrEqual(keys, stop)")]
    decoder = Decoder(save_decoder(tmp_path / "traced", "spelled", merged=True, edits=edits))
    follows(decoder, plain_logits(save_decoder(tmp_path, "spelled"), TOKENS[:9]), 5, 1, 3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("level", [0, 2])
def test_a_float16_cache_is_not_rounded(tmp_path, kind, level):
    decoder = Decoder(save_decoder(tmp_path / "half", kind, floats="float16"), optimization=level)
    wide = onnx.load(save_decoder(tmp_path, kind) / "model.onnx")
    for weight in wide.graph.initializer:
        if (array := onnx.numpy_helper.to_array(weight)).dtype == np.float32:
            weight.raw_data = array.astype(np.float16).astype(np.float32).tobytes()
    onnx.save(wide, tmp_path / "model.onnx")
    follows(decoder, plain_logits(tmp_path, TOKENS[:9]), 5, 1, 3)
    assert ops_of(decoder).count("CachedAttention") == level


def test_a_present_that_is_needed_elsewhere_stays_right(tmp_path):
    edits = [("MatMul(weights1, present_v1)", "MatMul(weights1, present_v0)")]
    decoder = Decoder(save_decoder(tmp_path, "spelled", edits=edits))
    follows(decoder, plain_logits(tmp_path, TOKENS[:9]), 5, 1, 3)
    assert "CachedAttention" not in ops_of(decoder)


def test_a_cache_that_is_not_continued_at_its_end_is_refused(tmp_path):
    edits = [("lasts = Sub(counts, one)", "lasts = Sub(counts, counts)")]
    decoder = Decoder(save_decoder(tmp_path, "grouped", edits=edits))
    decoder.feed([1])
    with pytest.raises(InputError, match="end of its cache"):
        decoder.feed([1])


def test_a_cache_that_drops_positions_is_refused(tmp_path):
    edits = [("present_k1 = Concat<axis=2>(past_k1, keys1)", "all = Concat<axis=2>(past_k1, keys1)")]
    edits += [("(present_k1)", "(all) start = Neg(third) present_k1 = Slice(all, start, total, third)")]
    decoder = Decoder(save_decoder(tmp_path, "spelled", edits=edits))
    with pytest.raises(UnsupportedError, match="one position for each"):
        decoder.feed([1, 2, 3])
    assert decoder.length == 0


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("input_ids", "pixels"), "from input_ids to logits"),
        (("position_ids", "heard"), "reads heard"),
        (("present_v1", "other"), "no output that continues past_v1"),
        (("[b,4,p,16] past_k0", "[b,4,16,p] past_k0"), "grow with each token"),
        (("[b,n] position_ids", "[3,b,n] position_ids"), "2 axes"),
    ],
)
def test_other_models_are_refused_with_the_cause(tmp_path, edit, message):
    with pytest.raises(UnsupportedError, match=message):
        Decoder(save_decoder(tmp_path, "spelled", edits=[edit]))


@pytest.mark.parametrize("kind", KINDS)
def test_settings_may_be_missing_or_lie_above_the_model(tmp_path, kind):
    next(save_decoder(tmp_path / "onnx", kind).glob("*.json")).unlink()
    bare = Decoder(tmp_path)
    assert (bare.context_length, bare.stop_tokens) == (None, ())
    follows(bare, plain_logits(tmp_path / "onnx", TOKENS[:4]), 3, 1)
    with pytest.raises(InputError):  # the table of positions ends
        bare.feed(TOKENS)
    assert bare.length == 4
    (tmp_path / "config.json").write_text(json.dumps({"n_positions": 9, "eos_token_id": 2}), "utf-8-sig")
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": [5, 2]}), "utf-16")
    decoder = Decoder(tmp_path / "onnx" / "model.onnx")
    assert (decoder.context_length, decoder.stop_tokens) == (9, (5, 2))


def test_a_wrong_folder_is_refused_with_the_cause(tmp_path):
    def refuses(path, message):
        with pytest.raises(ModelError, match=message):
            Decoder(path)

    refuses(tmp_path / "nothing", "no folder or file")
    refuses(tmp_path, "no .onnx file")
    (tmp_path / "a.onnx").touch()
    (tmp_path / "b.onnx").touch()
    refuses(tmp_path, "several models: a.onnx, b.onnx")
    (tmp_path / "config.json").write_text("{")
    refuses(tmp_path, "config.json: it cannot be read as JSON")
    with pytest.raises(InputError, match="outputs is not for a Decoder"):
        Decoder(tmp_path, outputs=["logits"])
