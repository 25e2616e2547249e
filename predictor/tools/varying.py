"""Made-up inputs whose sizes change from call to call."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import DTypeLike

from ...proto.base.errors import InputError
from ..config import PredictorConfig
from .examples import ExampleMaker


@dataclass(frozen=True)
class VaryingInputs:
    """An endless series of `example_inputs`, which is the same each time that it is gone through.

    A size in `shapes` may be a range to draw from. Axes with equal ranges get the same draw.
    """

    config: PredictorConfig
    shapes: Mapping[str, Sequence[int | range]]
    dtypes: Mapping[str, DTypeLike] | None = None
    given: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Inputs that are the same in every call."""

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        ranges = dict.fromkeys(size for shape in self.shapes.values() for size in shape if isinstance(size, range))
        if wrong := [sizes for sizes in ranges if not sizes or min(sizes[0], sizes[-1]) < 0]:
            raise InputError(f"{wrong[0]} must hold at least one size, and no negative one.")
        generator, maker = random.Random(0), None
        while True:
            drawn = {sizes: generator.choice(sizes) for sizes in ranges}
            shapes = {
                name: [drawn[size] if isinstance(size, range) else size for size in shape]
                for name, shape in self.shapes.items()
            }
            maker = maker or ExampleMaker(self.config, self.dtypes, self.given).fitted(shapes, self.given)
            yield {**self.given, **maker.make(shapes)}
