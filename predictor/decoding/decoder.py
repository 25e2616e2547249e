"""A conversation with a language model."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from ...ops.process.locks import Lock
from ...proto.base.errors import InputError
from ...proto.base.remedies import PythonAdvice
from ..predictor import Predictor
from ..specializing.variants import Variants
from .language_model import LanguageModel
from .sampling import Sampler, check_count, is_whole


class Decoder:
    """Feeds tokens to a language model, and keeps their keys and values. A call that fails changes nothing.

    folder_or_file: as optimum or ONNX Runtime GenAI's builder writes it.
    options: those of `load`.

    Threads take turns. After `fork`, each process goes on by itself. A pickle holds the model and the tokens, which
    are read again when it is loaded, since the layout of the cache depends on the CPU.
    """

    def __init__(self, folder_or_file: str | os.PathLike[str], **options: Any) -> None:
        self._begin(LanguageModel(folder_or_file, options))

    def _begin(self, model: LanguageModel) -> None:
        self._model, self._turn = model, Lock()
        self._tokens: list[int] = []
        """Whatever the store holds beyond these means nothing."""
        self._written: tuple[np.ndarray, Variants] | None = None
        """The store, and the graphs that wrote it."""
        self._changes = 0

    @property
    def tokens(self) -> list[int]:
        """A copy of all that the conversation holds."""
        return self._tokens.copy()

    @property
    def length(self) -> int:
        return len(self._tokens)

    @property
    def context_length(self) -> int | None:
        """None if the folder does not say."""
        return self._model.folder.context_length

    @property
    def stop_tokens(self) -> tuple[int, ...]:
        return self._model.folder.stop_tokens

    @property
    def predictor(self) -> Predictor:
        """For its config and its count of plans."""
        return self._model.predictor

    def session(self) -> Self:
        """An empty conversation that shares weights and plans with this one, and runs at the same time."""
        other = object.__new__(type(self))
        other._begin(self._model)
        return other

    def feed(self, token_ids: Iterable[int]) -> np.ndarray:
        """Append tokens, and return the logits of the one that follows."""
        model, tokens = self._model, _as_tokens("token_ids", token_ids)
        if not tokens:
            raise InputError("there is no token to feed.")
        if not 0 <= min(tokens) <= max(tokens) < model.vocabulary:
            wrong = next(token for token in tokens if not 0 <= token < model.vocabulary)
            raise InputError(f"token {wrong} is out of range: the model's go from 0 to {model.vocabulary - 1}.")
        with self._turn:
            length, context = len(self._tokens), model.folder.context_length
            if context and length + len(tokens) > context:
                raise InputError(
                    f"the context is full: it has room for {context} tokens, and holds {length} before these "
                    f"{len(tokens)}",
                    PythonAdvice("Call reset() or rewind(length)."),
                )
            logits = self._read(tokens)
            self._changes += 1
            self._tokens += tokens
        return logits

    def _read(self, tokens: list[int]) -> np.ndarray:
        """Other weights give other keys, and their graph may lay those out in another way. Then all is read again."""
        model, config = self._model, self.predictor.config
        while True:
            variants, old, kept = config.variants(), None, 0
            if self._written and self._written[1] is variants:
                old, kept = self._written[0], len(self._tokens)
            store = model.store_for(len(self._tokens) + len(tokens), old, kept)
            logits = model.read(self._tokens[kept:] + tokens, store, kept)
            if config.variants() is variants:
                self._written = store, variants
                return logits

    def rewind(self, length: int) -> None:
        """Go back to the first `length` tokens."""
        with self._turn:
            if not is_whole(length) or not 0 <= length <= len(self._tokens):
                raise InputError(f"must be a whole number from 0 to {self.length}, not {length!r}.", option="length")
            self._changes += 1
            del self._tokens[length:]

    def reset(self) -> None:
        """Begin again. The cache's memory is kept for that."""
        self.rewind(0)

    def generate(
        self,
        token_ids: Iterable[int],
        max_tokens: int | None = None,
        *,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float = 1.0,
        seed: int | None = None,
        stop_tokens: Iterable[int] | None = None,
    ) -> Iterator[int]:
        """Feed tokens now, and yield those that follow. Each has joined the conversation by the time it is yielded.

        temperature: 0 always takes the likeliest token.
        top_k, top_p: draw only from so many of the likeliest, and from the fewest that have so much probability.
        stop_tokens: by default the model's own. One of these ends the text, and is neither yielded nor fed.
        """
        check_count("max_tokens", max_tokens, 0)
        choose = Sampler(temperature, top_k, top_p, seed)
        stops = set(self.stop_tokens if stop_tokens is None else _as_tokens("stop_tokens", stop_tokens))

        def following(logits: np.ndarray, changes: int) -> Iterator[int]:
            for _ in itertools.count() if max_tokens is None else range(max_tokens):
                if (token := choose(logits)) in stops:
                    return
                with self._turn:
                    if changes != self._changes:
                        raise InputError(
                            "the conversation was changed while it was generating",
                            PythonAdvice("session() gives a conversation of its own."),
                        )
                    logits, changes = self.feed([token]), self._changes
                yield token

        with self._turn:
            return following(self.feed(token_ids), self._changes)

    def __getstate__(self) -> tuple[LanguageModel, list[int]]:
        return self._model, self.tokens

    def __setstate__(self, saved: tuple[LanguageModel, list[int]]) -> None:
        self._begin(saved[0])
        if saved[1]:
            self.feed(saved[1])

    def __repr__(self) -> str:
        return f"<Decoder of {self._model.folder.model} after {self.length} tokens>"


def _as_tokens(option: str, given: Any) -> list[int]:
    listed = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(listed, str | bytes | Mapping) or not isinstance(listed, Iterable):
        advice = ["The model's tokenizer makes those of a text."] * isinstance(given, str)
        raise InputError(f"must be a list of ints, not {given!r:.60}", *advice, option=option)
    tokens = list(listed)
    for token in tokens:
        if not is_whole(token):
            raise InputError(f"must be a flat list of ints, but holds {token!r:.60}.", option=option)
    return list(map(int, tokens))
