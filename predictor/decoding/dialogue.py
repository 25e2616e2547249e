"""Turns of text with a language model. This needs the extra `chat`."""

import functools
import os
from collections.abc import Iterator
from typing import Any

from ...proto.base.errors import InputError
from .decoder import Decoder
from .folder import read_folder
from .template import read_named_tokens, read_template
from .vocabulary import Vocabulary


class Dialogue:
    """A model without a chat template continues each text by itself."""

    def __init__(self, folder_or_file: str | os.PathLike[str], system: str | None = None, **options: Any) -> None:
        folder = read_folder(folder_or_file).path
        named_tokens = read_named_tokens(folder)
        self._vocabulary = Vocabulary(folder / "tokenizer.json")
        self._template = read_template(folder, named_tokens)
        if system is not None and self._template is None:
            raise InputError(f"needs a chat template, and {folder} has none.", option="system")
        self._messages = [] if system is None else [("system", system)]
        self.decoder = Decoder(folder_or_file, **options)
        end = self._vocabulary.token(named_tokens["eos_token"]) if "eos_token" in named_tokens else None
        self._stop_tokens = [*self.decoder.stop_tokens, *([] if end is None else [end])]
        self.was_cut_short = False
        """Whether the latest answer ran into `max_tokens` or the end of the context."""

    def answer(self, text: str, max_tokens: int, **sampling: Any) -> Iterator[str]:
        """The answer, piece by piece. As much of it as has been yielded joins the history."""
        decoder, messages = self.decoder, [*self._messages, ("user", text)]
        prompt = self._prompt(messages)
        if context := decoder.context_length:
            if len(prompt) >= context:
                raise InputError(
                    f"the context is full: it has room for {context} tokens, and the text has {len(prompt)}."
                )
            max_tokens = min(max_tokens, context - len(prompt))
        pairs = zip(decoder.tokens, prompt[:-1], strict=False)  # the last token is fed in any case, for its logits
        decoder.rewind(next((at for at, (a, b) in enumerate(pairs) if a != b), min(decoder.length, len(prompt[:-1]))))
        tokens = decoder.generate(prompt[decoder.length :], max_tokens, stop_tokens=self._stop_tokens, **sampling)
        said = ""
        for piece in self._vocabulary.decode(tokens, after=[] if self._template else prompt):
            said += piece
            self._messages = [*messages, ("assistant", said)]
            yield piece
        self._messages = [*messages, ("assistant", said)]
        self.was_cut_short = decoder.length == len(prompt) + max_tokens

    def _prompt(self, messages: list[tuple[str, str]]) -> list[int]:
        roles, texts = zip(*messages, strict=True)
        if self._template is None:
            return self._vocabulary.encode(texts[-1])
        return self._vocabulary.encode_framed(texts, functools.partial(self._template.render, roles))
