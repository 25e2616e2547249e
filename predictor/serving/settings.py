"""How much a server takes on."""

import dataclasses
import math
from dataclasses import dataclass

from ...proto.base.errors import InputError
from ...proto.base.limits import MEMORY_BYTES


@dataclass(frozen=True)
class Limits:
    max_body: int = min(2**26, MEMORY_BYTES // 64)
    """The bytes of a request, as it is sent and once it is decompressed."""
    max_memory: int = min(2**31, MEMORY_BYTES // 8)
    """The bytes of the tensors that one call computes."""
    max_queue: int = 256
    """The requests for one model that wait or run."""
    max_batch: int = 32
    """The requests that share a call."""
    max_sequences: int = 1000
    """For each model."""
    max_state: int = MEMORY_BYTES // 4
    """The bytes that the sequences of one model keep together."""
    timeout: float = 60
    """The seconds from a request's headers to its answer. The client then has as many again to read that."""
    sequence_timeout: float = 300
    """The seconds without a request after which a sequence is forgotten."""
    shrink_after: float = 30
    """The seconds without a request after which a model's arenas are given back."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, is_whole = getattr(self, field.name), field.type is int
            if not (isinstance(value, int if is_whole else int | float) and 0 < value < math.inf):
                raise InputError(f"must be a {'whole ' * is_whole}number above 0, not {value!r}.", option=field.name)
