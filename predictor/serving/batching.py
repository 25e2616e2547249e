"""Let requests of equal shapes share one call, where each is proved to get its own result."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..independence import Doubt, Prover, fixed_batch_size
from ..predictor import Predictor

Tensors = Mapping[str, np.ndarray]


class Batcher:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._prover = predictor, Prover(predictor)
        interface = predictor.config.net.interface
        self._is_possible = not interface.state and fixed_batch_size(interface) is None

    def may_join(self, feeds: Tensors) -> bool:
        """Whether a proof is worth trying."""
        counts = {x.shape[:1] for x in feeds.values()}
        return self._is_possible and len(counts) == 1 and counts.isdisjoint([(), (0,)])

    def results(self, members: Sequence[Tensors]) -> list[Tensors] | Doubt:
        """A proof compares a batch with single rows. So a request of several rows needs one for itself as well."""
        batch = {name: np.concatenate([feeds[name] for feeds in members]) for name in members[0]}
        for feeds in batch, *members:
            if doubt := self._prover.doubt(feeds):
                return doubt
        outputs, rows = self._predictor.tensors(batch), len(next(iter(members[0].values())))
        return [{name: y[at * rows : (at + 1) * rows] for name, y in outputs.items()} for at in range(len(members))]
