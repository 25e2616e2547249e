"""Public models against ONNX Runtime. They need the extra `network-test`, and download about 1.2 GB."""

import gc
import json
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pytest

from recaffe.predictor import load

pytestmark = pytest.mark.network
SIZES = [(1, 1), (1, 16), (3, 37), (2, 128)]
MINILM = "Xenova/all-MiniLM-L6-v2"


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


def tokens(batch, length, *more):
    mask = np.ones((batch, length), np.int64)
    mask[1:, length // 2 :] = 0
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    return {"input_ids": ids, "attention_mask": mask} | dict.fromkeys(more, np.zeros_like(ids))


def both_levels(runtime, path, calls):
    """Yields our first output and ONNX Runtime's."""
    oracle = runtime(str(path))
    wanted = [oracle(feeds)[0] for feeds in calls]
    del oracle
    for level in 0, 2:
        predictor = load(path, optimization=level, device="cpu")
        for feeds, want in zip(calls, wanted, strict=True):
            yield predictor(feeds)[predictor.output_names[0]], want


def assert_close(pairs, share_of_peak):
    for got, want in pairs:
        np.testing.assert_allclose(got, want, rtol=0, atol=share_of_peak * np.abs(want).max(), strict=True)


def ops(path, feeds):
    return [step.op for step in load(path, device="cpu").plan(feeds).steps]


def test_minilm(runtime):
    path, calls = download(MINILM, "onnx/model.onnx"), [tokens(*size, "token_type_ids") for size in SIZES]
    assert_close(both_levels(runtime, path, calls), 1e-5)
    steps = ops(path, calls[-1])
    assert [steps.count(op) for op in ("Dense", "Attention", "LayerNorm")] == [24, 6, 13]
    # One plan serves every length, so the rows for the positions are no constant: they take a Slice and a Gather.
    assert len(steps) <= 50


def worst_cosine(states, others):
    return min(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(states, others, strict=True))


def inner_values(runtime, net, feeds, names):
    """As ONNX Runtime computes them."""
    net.graph.ClearField("output")
    net.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, names))
    return dict(zip(names, runtime(net)(feeds), strict=True))


def test_each_operator_of_quantized_minilm_agrees_on_the_same_inputs(runtime):
    """Bytes, their scales and their sums are the very same, and the other floats differ only by rounding."""
    net, feeds = onnx.load(download(MINILM, "onnx/model_quantized.onnx")), tokens(3, 37, "token_type_ids")
    values = inner_values(runtime, net, feeds, [name for node in net.graph.node for name in node.output]) | feeds
    weights = {tensor.name: tensor for tensor in net.graph.initializer}
    for node in net.graph.node:
        fed = {name: values[name] for name in node.input if name in values}
        ends = (list(map(onnx.helper.make_empty_tensor_value_info, names)) for names in (fed, node.output))
        graph = onnx.helper.make_graph([node], "one", *ends, [weights[name] for name in node.input if name in weights])
        share = 0 if "Quantize" in node.op_type or node.op_type == "MatMulInteger" else 5e-6
        for name, got in load(onnx.helper.make_model(graph, opset_imports=net.opset_import), device="cpu")(fed).items():
            atol = share * np.abs(values[name]).max() if got.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, values[name], rtol=0, atol=atol, strict=True, err_msg=name)


def test_quantized_minilm_on_random_tokens_is_as_near_the_float_model_as_onnx_runtime_is(runtime):
    """One byte that rounds the other way grows layer by layer, so right answers differ, to a cosine below 0.99."""
    calls = [tokens(*size, "token_type_ids") for size in SIZES[1:]]
    truths = [states for [states] in map(runtime(download(MINILM, "onnx/model.onnx")), calls)]
    pairs = both_levels(runtime, download(MINILM, "onnx/model_quantized.onnx"), calls)
    for (got, want), truth in zip(pairs, truths * 2, strict=True):
        assert worst_cosine(got, truth) > worst_cosine(want, truth) - 0.005


def test_quantized_minilm_on_prose(runtime):
    vocabulary = json.loads(Path(download(MINILM, "tokenizer.json")).read_bytes())["model"]["vocab"]
    words = re.findall(r"\w+|\S", (Path(__file__).parents[2] / "LICENSE").read_text().lower())
    prose = np.array([vocabulary[word] for word in words if word in vocabulary])
    calls = [tokens(*size, "token_type_ids") for size in SIZES[1:]]
    for feeds in calls:
        ids, lengths = feeds["input_ids"], feeds["attention_mask"].sum(axis=1)
        ids.flat = prose[: ids.size]
        ids[:, 0], ids[np.arange(len(ids)), lengths - 1] = vocabulary["[CLS]"], vocabulary["[SEP]"]
    for got, want in both_levels(runtime, download(MINILM, "onnx/model_quantized.onnx"), calls):
        assert worst_cosine(got, want) > 0.99


def test_many_lengths_leave_memory_flat():
    predictor = load(download(MINILM, "onnx/model.onnx"), device="cpu")
    predictor(tokens(1, 512, "token_type_ids"))

    def held_after(lengths):
        for length in lengths:
            predictor.plan(tokens(1, length, "token_type_ids"))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(500, 400, -1)), held_after(range(400, 300, -1))
    finally:
        tracemalloc.stop()
    assert late <= early + 2**20


def test_piper_voice(runtime):
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    random, quiet = np.random.default_rng(0), np.float32([0, 1, 0])
    calls = [
        {
            "input": random.integers(1, 100, (len(lengths), lengths[0])),
            "input_lengths": np.int64(lengths),
            "scales": quiet,
        }
        for lengths in ([3], [40], [23, 11])
    ]
    assert_close(both_levels(runtime, path, calls), 1e-3)


def test_kokoro_before_and_after_its_spectrum(runtime):
    """It takes the phase of real bins, which on ONNX Runtime has the sign of rounding noise, and here PyTorch's."""
    path = download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10
    feeds = {"input_ids": np.int64([[0, 50, 83, 54, 156, 57, 135, 0]]), "style": style, "speed": np.float32([1])}
    net = onnx.load(path)
    [stft] = [node for node in net.graph.node if node.op_type == "STFT"]
    signal, spectrum = stft.input[0], stft.output[0]
    wanted = inner_values(runtime, net, feeds, ["waveform", signal, spectrum])
    assert_close([(load(path, outputs=[signal], device="cpu")(feeds)[signal], wanted[signal])], 1e-2)
    net.graph.node.remove(stft)
    net.graph.input.append(onnx.helper.make_empty_tensor_value_info(spectrum))
    got = load(net, outputs=["waveform"], device="cpu")(feeds | {spectrum: wanted[spectrum]})
    assert_close([(got["waveform"], wanted["waveform"])], 1e-4)


def exported(path, kind, name, feeds, open_axes, dynamo, **options):
    import torch
    import transformers

    class Logits(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = getattr(transformers, kind).from_pretrained(name)

        def forward(self, *inputs):
            return self.inner(**dict(zip(feeds, inputs, strict=True)), **options).logits

    if dynamo:
        sizes = {"dynamic_shapes": (tuple(dict.fromkeys(open_axes, torch.export.Dim.DYNAMIC) for _ in feeds),)}
    else:
        sizes = {"dynamic_axes": dict.fromkeys(feeds, open_axes)}
    examples = tuple(map(torch.from_numpy, feeds.values()))
    torch.onnx.export(Logits().eval(), examples, path, input_names=list(feeds), dynamo=dynamo, **sizes)
    return path


@pytest.mark.parametrize("dynamo", [True, False])
def test_vit(runtime, noise, tmp_path, dynamo):
    calls = [{"pixel_values": noise(batch, 3, 224, 224)} for batch in (1, 2)]
    kind, name = "AutoModelForImageClassification", "google/vit-base-patch16-224"
    path = exported(tmp_path / "vit.onnx", kind, name, calls[1], [0], dynamo)
    assert_close(both_levels(runtime, path, calls), 2e-5)
    assert ops(path, calls[0]).count("Attention") == 12


@pytest.mark.parametrize("dynamo", [True, False])
def test_distilgpt2(runtime, tmp_path, dynamo):
    calls = [tokens(*size) for size in SIZES]
    calls[2]["attention_mask"][0, :5] = 0  # padding on the left leaves the first queries with no key
    kind, name = "AutoModelForCausalLM", "distilbert/distilgpt2"
    path = exported(tmp_path / "gpt.onnx", kind, name, tokens(2, 8), [0, 1], dynamo, use_cache=False)
    assert_close(both_levels(runtime, path, calls), 2e-5)
    assert ops(path, calls[1]).count("Attention") == 6


def test_the_ranking_example_goes_by_meaning():
    script = Path(__file__).parents[2] / "examples" / "rank_sentences.py"
    sentences = ["The stock market fell.", "A kitten naps on the sofa.", "My car is sleeping in the garage."]
    printed = subprocess.check_output([sys.executable, script, "A cat is sleeping.", *sentences], text=True)
    assert [line.split(maxsplit=1)[1] for line in printed.splitlines()] == [sentences[i] for i in (1, 2, 0)]
