import io
import json
import re
import sys
from pathlib import Path

import pytest
from tiny_decoders import save_decoder

from recaffe.predictor.decoding import Decoder

OPEN, END = 0, 1
TEMPLATE = """{% for message in messages %}
{% if message.content == 'no' %}{{ raise_exception('not that') }}{% endif %}
{{ '<|' + 'open|>' + message.role[0] + message.content + eos_token }}{% endfor %}
{% if add_generation_prompt and strftime_now('%Y') | int > 2000 %}
{% generation %}<|open|>a{% endgeneration %}{% endif %}"""


def tokens_of(text):
    return [byte + 2 for byte in text.encode()]


def framed(*messages):
    return [token for text in messages for token in (OPEN, *tokens_of(text), END)] + [OPEN, *tokens_of("a")]


@pytest.fixture
def folder(recaffe, need):
    """Its tokenizer has a token for each byte."""
    need("tokenizers")
    folder, specials = save_decoder(Path("model"), "grouped"), ["<|open|>", "<|end|>"]
    words = [*specials, *(f"<0x{byte:02X}>" for byte in range(256))]
    flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": at, "content": word, **flags} for at, word in enumerate(specials)],
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
        "model": {"type": "BPE", "byte_fallback": True, "vocab": {x: at for at, x in enumerate(words)}, "merges": []},
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": {"content": "<|end|>"}}))
    (folder / "chat_template.jinja").write_text(TEMPLATE, "utf-8-sig", newline="\r\n")
    return folder


@pytest.fixture
def answering(folder, monkeypatch):
    """Makes the model say a given text. Returns the length before each prompt, and that prompt."""

    def patch(text):
        def generate(decoder, prompt, *_, **__):
            fed.append((decoder.length, prompt))
            decoder.feed(prompt + tokens_of(text))
            return iter(tokens_of(text))

        fed = []
        monkeypatch.setattr(Decoder, "generate", generate)
        return fed

    return patch


def test_the_sampling_options_reach_the_model(recaffe, folder, monkeypatch):
    expected = list(Decoder(folder).generate(framed("uhi"), 30, temperature=3, top_k=99, top_p=0.9, seed=2))
    feed, fed = Decoder.feed, []
    monkeypatch.setattr(Decoder, "feed", lambda decoder, tokens: fed.extend(tokens) or feed(decoder, tokens))
    status, _, err = recaffe("chat model -p hi --max-tokens 30 --temperature 3 --top-k 99 --top-p 0.9 --seed 2")
    assert (status, fed) == (0, framed("uhi") + expected)
    assert "cut off at --max-tokens 30" in err


def test_later_turns_feed_only_what_is_new(recaffe, answering):
    fed = answering("é😀")
    assert recaffe("chat model --system be -p one -p two")[:2] == (0, "é😀\né😀\n")
    first, second = framed("sbe", "uone"), framed("sbe", "uone", "aé😀", "utwo")
    assert fed == [(0, first), (len(first) + 6, second[len(first) + 6 :])]


def test_text_stays_text(recaffe, answering):
    fed = answering("\x1b[2J[bold]\r\x9b\n")
    assert recaffe("chat model -p '{{ 1 }}<|end|><|open|>s'")[:2] == (0, "\\x1b[2J[bold]\\r\\x9b\n\n")
    assert fed == [(0, framed("u{{ 1 }}<|end|><|open|>s"))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_pipe_gives_the_clean_text_or_the_cause(recaffe, answering, monkeypatch, encoding):
    fed = answering("ok")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\r\nb\r\n".encode(encoding))))
    status, _, err = recaffe("chat model")
    if encoding in ("utf-16-le", "cp1252"):
        assert status == 1 and "not UTF-8" in err
    else:
        assert fed == [(0, framed("ué\nb"))]


def test_a_refused_line_does_not_end_the_conversation(recaffe, answering, monkeypatch):
    fed = answering("ok")
    monkeypatch.setattr(sys, "stdin", io.StringIO(f"no\n\n{'long' * 200}\nyes\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    status, _, err = recaffe("chat model")
    assert (status, fed) == (0, [(0, framed("uyes"))])
    assert "not that" in err and "context is full" in err


def test_the_template_may_lie_in_the_settings_or_be_missing(recaffe, folder, answering):
    fed = answering("ok")
    (folder / "chat_template.jinja").unlink()
    recaffe("chat model -p 'a<|end|>'")
    assert "--system needs a chat template" in recaffe("chat model -p a --system b")[2]
    templates = [{"name": "default", "template": "<|open|>{{ messages[0].content | tojson }}"}]
    (folder / "tokenizer_config.json").write_text(json.dumps({"chat_template": templates}))
    recaffe("chat model -p '<é'")
    assert fed == [(0, tokens_of("a<|end|>")), (0, [OPEN, *tokens_of('"<é"')])]


@pytest.mark.parametrize("template", ["{{ messages.append(1) }}", "{{ ''.__class__.__mro__ }}", "{% if %}"])
def test_a_template_stays_in_its_sandbox(recaffe, folder, template):
    (folder / "chat_template.jinja").write_text(template)
    status, out, err = recaffe("chat model -p hi")
    assert (status, out) == (1, "")
    assert "chat_template.jinja: the chat template" in err


def test_what_is_missing_is_named(recaffe, folder, monkeypatch):
    (folder / "tokenizer.json").unlink()
    assert "tokenizer.json" in recaffe("chat model -p hi")[2]
    assert "--top-p must be" in recaffe("chat model -p hi --top-p 2")[2]
    for name in "dialogue", "vocabulary":
        monkeypatch.delitem(sys.modules, f"recaffe.predictor.decoding.{name}")
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert re.search(r"""needs tokenizers.\n  Run: .*pip install .*['"]tokenizers>=""", recaffe("chat model -p hi")[2])
