"""Arrays that never change, and the one store of everything that is derived from them: folded, packed or uploaded.

A constant is known by its key. That of a weight stands for its name and version, and that of a folded one for the
recipe and the keys of its sources. A large folded one is computed only when it is read, and is let go once something
has been derived from it. So a chain such as widen, scale and pack runs a weight at a time, and leaves only its end.
"""

import hashlib
import os
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .process.weight_file import is_on_disk, release_pages

Derived = TypeVar("Derived")

SMALL_BYTES = 2**16
"""Arrays up to this size stay in memory, and are told apart by content, because each lowering makes its own."""
MAX_RECIPE_STEPS = 32
"""Computing a constant again must stay cheap, however often the nodes before it share their inputs."""


class Constant:
    __slots__ = ("_array", "_key", "_make", "_sources", "_steps", "packed")

    def __init__(self, array: np.ndarray | None, key: bytes | None = None) -> None:
        self._array, self._key = array, key
        self._make: Callable[[], np.ndarray] | None = None
        self._sources: Sequence[Constant] = ()
        self._steps = 0
        self.packed: dict[Hashable, np.ndarray] = {}
        """What the CPU has derived from it, which lasts as long as its graph and so outlives any one plan."""

    @classmethod
    def named(cls, name: str, array: np.ndarray) -> "Constant":
        """A new version of a weight, which need not be read to be known."""
        return cls(array, _digest(name, os.urandom(16)) if array.nbytes > SMALL_BYTES else None)

    @classmethod
    def deferred(cls, make: Callable[[], np.ndarray]) -> "Constant":
        """A short vector that is only made if something reads it."""
        constant = cls(None)
        constant._make = make
        return constant

    @classmethod
    def folded(
        cls, recipe: str, sources: Sequence["Constant"], make: Callable[[], np.ndarray], cache: "ConstantCache"
    ) -> "Constant":
        """The result of `make`, which must depend on nothing but `recipe` and `sources`, and is called when needed."""
        folded = cls(None, _digest(recipe, [source.key for source in sources]))
        folded._steps = 1 + sum(source._steps for source in sources)
        folded._make, folded._sources = lambda: cache.derive(recipe, sources, make), sources
        return folded if folded._steps <= MAX_RECIPE_STEPS else cls(folded.array, folded.key)

    @property
    def key(self) -> bytes:
        """Constants with the same key have the same elements."""
        if self._key is None:
            array = self.array
            content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
            self._key = _digest(array.dtype.name, array.shape, hashlib.sha256(content).digest())
        return self._key

    @property
    def array(self) -> np.ndarray:
        array = self._array
        if array is None:
            assert self._make is not None
            array = self._array = self._make()
        return array

    @property
    def is_on_disk(self) -> bool:
        """Whether it lies in the weight file, or is folded from something that does."""
        return any(source.is_on_disk for source in self._sources) if self._make else is_on_disk(self.array)

    def release(self) -> None:
        """Give back the memory that reading it took, where it can be had again."""
        if self._make is None:
            release_pages(self.array)
            return
        self._array = None
        for source in self._sources:
            source.release()

    def twin(self) -> "Constant":
        """For one graph, so that what is packed for that goes with it."""
        return Constant(self.array, self._key)

    def __reduce__(self) -> tuple[type, tuple]:
        return Constant, (self.array, self._key)


class ConstantCache:
    """Gives the same object whenever the same recipe is applied to the same constants, and keeps none alive.

    Threads need no lock: a race costs only the work that is done twice.
    """

    def __init__(self) -> None:
        self._derived: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()

    def derive(self, recipe: Hashable, sources: Sequence[Constant], make: Callable[[], Derived]) -> Derived:
        """The result of `make`, which must depend on nothing but `recipe` and `sources`."""
        key = recipe, *[source.key for source in sources]
        result = self._derived.get(key)
        if result is None:
            result = self._derived.setdefault(key, make())
            for source in sources:
                source.release()
        return result

    def arrays(self) -> dict[Hashable, np.ndarray]:
        """Those that are in use, for `adopt` in another process."""
        living = [(reference.key, reference()) for reference in self._derived.valuerefs()]
        return {key: derived for key, derived in living if type(derived) is np.ndarray}

    def adopt(self, arrays: Mapping[Hashable, np.ndarray]) -> None:
        for key, array in arrays.items():
            self._derived.setdefault(key, array)

    def __reduce__(self) -> tuple[type, tuple]:
        """A copy starts empty, since nothing in it would be in use."""
        return ConstantCache, ()


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()
