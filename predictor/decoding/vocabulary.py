"""Between text and tokens, by a folder's tokenizer.json. Special tokens come only from a template."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from ...proto.base.errors import ModelError
from ...proto.text import decode_text

_IS_COMPILED = hasattr(tokenizers.Tokenizer, "compile")
"""From version 1 on. The exporters may hold an environment to an older one."""


class Vocabulary:
    """The tokenizer takes special tokens as plain text. Each has an *alias* that it does heed, and nobody can guess."""

    def __init__(self, file: Path) -> None:
        try:
            tokenizer: Any = tokenizers.Tokenizer.from_str(decode_text(file.read_bytes()))
        except FileNotFoundError:
            raise ModelError(f"there is no {file}", "Copy it from the model that was exported.") from None
        except Exception as error:  # tokenizers raises the base class
            raise ModelError(f"it cannot be read as a tokenizer: {error}", place=str(file)) from None
        self._reader: Any = tokenizer.compile() if _IS_COMPILED else type(tokenizer).from_str(tokenizer.to_str())
        added = self._reader.added_tokens if _IS_COMPILED else self._reader.get_added_tokens_decoder()
        specials = {number: token for number, token in added.items() if token.special}
        self._specials = {token.content: number for number, token in specials.items()}
        self._texts = {number: text for text, number in self._specials.items()}
        self._special = re.compile("|".join(map(re.escape, sorted(self._specials, key=len, reverse=True))) or "(?!)")
        self._secret = secrets.token_hex(16)
        tokenizer.add_tokens(
            [
                tokenizers.AddedToken(self._alias(number), lstrip=token.lstrip, rstrip=token.rstrip, normalized=False)
                for number, token in specials.items()
            ]
        )
        if _IS_COMPILED:
            self._writer, self._options = tokenizer.compile(), {"encode_special_tokens": True, "padding": None}
            self._options["truncation"] = None
        else:
            self._writer, self._options, tokenizer.encode_special_tokens = tokenizer, {}, True
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._aliased = {self._writer.token_to_id(self._alias(number)): number for number in specials}

    def token(self, text: str) -> int | None:
        return self._reader.token_to_id(text)

    def encode(self, text: str) -> list[int]:
        """The start of a plain text, after whatever the tokenizer puts before one."""
        body, whole = self._ids(text), self._ids(text, add_special_tokens=True)
        start = next((at for at in range(len(whole)) if whole[at : at + len(body)] == body), 0)
        return whole[:start] + self._settled(body, text)

    def encode_framed(self, texts: Sequence[str], frame: Callable[[Sequence[str]], str]) -> list[int]:
        """`frame(texts)`, in which only the frame's own special tokens count as such."""
        hidden = [
            self._special.sub(lambda found: f"{self._secret}t{self._specials[found[0]]}t", text) for text in texts
        ]
        marked = self._special.sub(lambda found: self._alias(self._specials[found[0]]), frame(hidden))
        whole = re.sub(rf"{self._secret}t(\d+)t", lambda found: self._texts[int(found[1])], marked)
        return self._settled(self._ids(whole), whole)

    def decode(self, tokens: Iterable[int], after: Sequence[int]) -> Iterator[str]:
        """The text as the tokens arrive, in whole characters. What they come `after` decides about a first space."""
        if _IS_COMPILED:
            step = self._reader.decode_stream(list(after), skip_special_tokens=True).step
            return filter(None, map(step, tokens))
        stream: Any = tokenizers.decoders.DecodeStream
        stream = stream(list(after), skip_special_tokens=True)
        return filter(None, (stream.step(self._reader, token) for token in tokens))

    def _alias(self, number: int) -> str:
        return f"{self._secret}s{number}s"

    def _ids(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return self._writer.encode(text, add_special_tokens=add_special_tokens, **self._options).ids

    def _settled(self, ids: Iterable[int], text: str) -> list[int]:
        """Some tokenizers also find special tokens among their ordinary words. Those are spelled out."""
        tokens = []
        for number in ids:
            if number in self._texts and self._texts[number] in text:
                tokens += [part for char in self._texts[number] for part in self._ids(char)]
            else:
                tokens.append(self._aliased.get(number, number))
        return tokens
