"""What the conversations with one model share: its weights, its plans and its settings."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ...ops.defs.key_cache import BLOCK_POSITIONS
from ...ops.ir.graph import NodeError
from ...ops.ir.rounding import ceil_div
from ...ops.ir.schema import OpError
from ...ops.process.pages import aligned_bytes
from ...proto.base.errors import InputError, ModelError, UnsupportedError, within_memory
from ...proto.base.wording import located
from ..caching.plans import KeptPlans
from ..config import make_predictor_config
from ..predictor import Predictor
from .cached_net import IDS, LENGTH, STORE, CachedNet
from .folder import read_folder

CHUNK_TOKENS = 256
"""A longer prompt is read in several calls, so that memory stays bounded."""
FIRST_STORE_BYTES = 2**28
"""Only what is written becomes resident, so room to spare costs nothing, while growing takes a copy."""


class LanguageModel:
    def __init__(self, folder_or_file: str | os.PathLike[str], options: dict[str, Any]) -> None:
        for option in "outputs", "extra_outputs", "input_shapes", "memories":
            if options.get(option):
                raise InputError("is not for a Decoder, which chooses the inputs and outputs itself.", option=option)
        self.folder = read_folder(folder_or_file)
        config = make_predictor_config(self.folder.model, **options)
        with located(str(self.folder.model)):
            self._net = CachedNet(config.net, config.variants().weights, self.folder.head_features)
        # The cache stays on the host, so a GPU would be waited for in each layer of each token.
        self.predictor = Predictor(
            replace(config, net=self._net, device="cpu" if config.device == "auto" else config.device)
        )
        self.vocabulary = self._vocabulary()
        is_single = self._net.takes_one_token or (self._net.is_merged and not self._reads_several_tokens())
        self._chunk = 1 if is_single else CHUNK_TOKENS

    def store_for(self, positions: int, old: np.ndarray | None = None, kept: int = 0) -> np.ndarray:
        """`old` if it has room, or else a larger store with its first `kept` positions."""
        if old is not None and positions <= len(old) * BLOCK_POSITIONS:
            return old
        block_bytes = 4 * self._net.block_floats
        blocks = max(2 * ceil_div(positions, BLOCK_POSITIONS), FIRST_STORE_BYTES // block_bytes)
        if context := self.folder.context_length:
            blocks = min(blocks, ceil_div(max(context, positions), BLOCK_POSITIONS))
        with within_memory():
            store = aligned_bytes(blocks * block_bytes).view(np.float32).reshape(blocks, -1)
        if old is not None:
            used = ceil_div(kept, BLOCK_POSITIONS)
            store[:used] = old[:used]
        return store

    def read(self, tokens: list[int], store: np.ndarray, length: int) -> np.ndarray:
        """The logits after `tokens`, which follow `length` others. The store changes only beyond those."""
        for start in range(0, len(tokens), self._chunk):
            logits = self._call(tokens[start : start + self._chunk], store, length + start)
        return logits

    def _call(self, tokens: list[int], store: np.ndarray, length: int) -> np.ndarray:
        logits, written = self.predictor([np.array([tokens], np.int64), np.array(length, np.int64), store])
        if written.item() != (length + len(tokens)) * len(self._net.shelves):
            raise UnsupportedError(
                f"after {length + len(tokens)} tokens, the model's cache does not hold one position for each, "
                "which Decoder needs."
            )
        return logits.reshape(-1)

    def _vocabulary(self) -> int:
        """One graph must serve every call: another might lay the cache out in another way."""
        feeds = {IDS: np.zeros((1, 1), np.int64), LENGTH: np.array(0, np.int64), STORE: self.store_for(1)}
        variants = self.predictor.config.variants()
        kept = KeptPlans.of(self.predictor.config, variants)
        with located(str(self.folder.model)):
            try:
                variant = (kept and kept.serving(feeds)) or variants.serving(feeds)
            except NodeError as error:
                raise error.blamed_on(ModelError) from None
            except (OpError, InputError) as error:
                raise ModelError(f"it does not run as a language model: {error}") from None
            if variant.guards.sizes or variant.guards.elements:
                raise UnsupportedError(
                    "its operators depend on the number of tokens, so Decoder cannot keep its cache."
                )
        return variant.output_shapes[0][-1] or np.iinfo(np.int32).max

    def _reads_several_tokens(self) -> bool:
        """A merged decoder's branch for a cache may have been traced with one token, and so have no causal mask."""
        tokens = [n % self.vocabulary for n in range(4)]
        store = self.store_for(len(tokens))
        *_, one_by_one = (self._call([token], store, at) for at, token in enumerate(tokens))
        try:
            at_once = self._call(tokens, store, 0)
        except (InputError, ModelError, UnsupportedError):
            return False
        return bool(np.abs(at_once - one_by_one).max() <= 1e-4 * np.abs(one_by_one).max())
