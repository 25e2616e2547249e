"""Language models with two layers and random weights, in folders as the exporters write them."""

import json

import numpy as np
import onnx
from onnx import numpy_helper
from text_models import parsed

from recaffe.predictor import load

VOCABULARY, CONTEXT, HEADS, FEATURES = 260, 600, 4, 16
WIDTH = HEADS * FEATURES

_CAUSAL_MASK = """
    total = Shape<start=1>(attention_mask)
    stop = Squeeze(total)
    keys = Range(zero, stop, one)
    rows = Reshape(positions, column)
    is_seen = LessOrEqual(keys, rows)
    mask = Where(is_seen, nothing, lowest)
"""
_SPELLED_LAYER = """
    parted_q# = Reshape(q#, by_head)
    parted_k# = Reshape(k#, by_head)
    parted_v# = Reshape(v#, by_head)
    queries# = Transpose<perm=[0,2,1,3]>(parted_q#)
    keys# = Transpose<perm=[0,2,1,3]>(parted_k#)
    values# = Transpose<perm=[0,2,1,3]>(parted_v#)
    present_k# = Concat<axis=2>(past_k#, keys#)
    present_v# = Concat<axis=2>(past_v#, values#)
    columns# = Transpose<perm=[0,1,3,2]>(present_k#)
    product# = MatMul(queries#, columns#)
    scores# = Add(product#, mask)
    weights# = Softmax<axis=-1>(scores#)
    mixed# = MatMul(weights#, present_v#)
    turned# = Transpose<perm=[0,2,1,3]>(mixed#)
    y# = Reshape(turned#, joined)
"""
_LENGTHS = """
    counts = ReduceSum<keepdims=0>(attention_mask, second)
    lasts = Sub(counts, one)
    last_places = Cast<to=6>(lasts)
    size = Shape<start=1>(attention_mask)
    total = Cast<to=6>(size)
"""
_GROUPED_LAYER = """
    y#, present_k#, present_v# = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2, do_rotary=1>(
        q#, k#, v#, past_k#, past_v#, last_places, total, cosines, sines)
"""


def save_decoder(folder, kind, *, ids="int64", floats="float", positions="position_ids", merged=False, edits=()):
    """`kind` is "spelled" or "grouped". `edits` are replacements in the model's text."""
    is_grouped, random = kind == "grouped", np.random.default_rng(0)
    kv_heads, dtype = 2 if is_grouped else HEADS, np.float16 if floats == "float16" else np.float32
    angles = np.arange(CONTEXT)[:, None] * 0.3 ** np.arange(FEATURES // 2)
    weights = {"words": random.normal(size=(VOCABULARY, WIDTH)), "head": random.normal(size=(WIDTH, VOCABULARY)) / 8}
    inputs = [f"{ids}[b,n] input_ids", f"{ids}[b,t] attention_mask"]
    if is_grouped:
        weights |= {"cosines": np.cos(angles), "sines": np.sin(angles)}
        body = f"{_LENGTHS} x0 = Gather(words, input_ids)"
    else:
        weights |= {"places": random.normal(size=(CONTEXT, WIDTH)), "nothing": 0, "lowest": -np.inf}
        inputs.append(f"{ids}[{'b,n' if positions == 'position_ids' else 'n'}] {positions}")
        body = f"""positions = Cast<to=7>({positions}) {_CAUSAL_MASK}
            word = Gather(words, input_ids) place = Gather(places, positions) x0 = Add(word, place)"""
    outputs = [f"{floats}[b,n,{VOCABULARY}] logits"]
    for layer in "01":
        for part, heads in ("q", HEADS), ("k", kv_heads), ("v", kv_heads):
            weights[f"w{part}{layer}"] = random.normal(size=(WIDTH, heads * FEATURES)) / 16
            body += f" {part}{layer} = MatMul(x{layer}, w{part}{layer})"
        body += (_GROUPED_LAYER if is_grouped else _SPELLED_LAYER).replace("#", layer)
        body += f" x{int(layer) + 1} = Add(x{layer}, y{layer})"
        features = "f" if is_grouped else FEATURES
        inputs += [f"{floats}[b,{kv_heads},p,{features}] past_{part}{layer}" for part in "kv"]
        outputs += [f"{floats}[b,{kv_heads},t,{features}] present_{part}{layer}" for part in "kv"]
    body += " logits = MatMul(x2, head)"
    if merged:
        inputs.append("bool[1] use_cache_branch")
        branch = f"g () => ({', '.join(outputs)}) {{ {body} }}".replace("present", "new").replace("logits", "scored")
        names = ", ".join(output.split()[1] for output in outputs)
        body = f"{names} = If<then_branch={branch}, else_branch={branch}>(use_cache_branch)"
    text = f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}"
    for old, new in edits:
        assert old in text
        text = text.replace(old, new)
    model = parsed(text)
    integers = {"zero": 0, "one": 1, "second": [1], "third": [2], "column": [-1, 1]}
    integers |= {"by_head": [0, 0, HEADS, FEATURES], "joined": [0, 0, WIDTH]}
    for arrays, own in ({name: np.float32(x) for name, x in weights.items()}, dtype), (integers, np.int64):
        model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x, own), name) for name, x in arrays.items())
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    if is_grouped:
        settings = {"context_length": CONTEXT, "eos_token_id": 1, "decoder": {"head_size": FEATURES}}
        (folder / "genai_config.json").write_text(json.dumps({"model": settings}))
    else:
        (folder / "config.json").write_text(json.dumps({"max_position_embeddings": CONTEXT, "eos_token_id": 1}))
    return folder


def plain_logits(folder, tokens):
    """At every position, from one call of the model as it is written, in numpy."""
    predictor, positions = load(folder / "model.onnx", device="reference", optimization=0), np.arange(len(tokens))
    feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, len(tokens)), int)}
    feeds |= {"position_ids": positions[None], "cache_position": positions, "use_cache_branch": np.array([False])}
    for name in predictor.input_names:
        if name.startswith("past"):
            feeds[name] = np.zeros((1, predictor.config.declared[name].shape[1], 0, FEATURES))
    return predictor({name: feeds[name] for name in predictor.input_names})["logits"][0]
