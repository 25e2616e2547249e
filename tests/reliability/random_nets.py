"""What the generators of random models share. A model is a function of its seed and its number of moves."""

import math
import random
from typing import Any, NamedTuple

import numpy as np


class Blob(NamedTuple):
    name: str
    shape: tuple[int, ...]


class Case(NamedTuple):
    model: tuple[Any, ...]
    """The positional arguments of `load`."""
    weights: dict[str, np.ndarray]
    """For the parent workspace."""
    feeds: dict[str, np.ndarray]
    other_feeds: list[dict[str, np.ndarray]]
    """In other sizes, which may or may not fit the model."""
    text: str


class RandomNet:
    """Grows by moves, each of which adds an operator or a group of them that the optimizer knows."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.blobs, self.weights, self.feeds, self.lines, self.unread = [], {}, {}, [], set()
        self.is_spoiled = self.chance(0.15)
        self._names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *options):
        return self.random.choice(options)

    def divisor(self, number):
        return self.pick(*(d for d in range(1, max(number, 1) + 1) if number % d == 0))

    def name(self, prefix="t"):
        self._names += 1
        return f"{prefix}{self._names}"

    def noise(self, shape, scale=1.0):
        return np.asarray(self.numbers.standard_normal(shape, np.float32) * np.float32(scale))

    def feed(self, shape):
        x, name = self.noise(shape), self.name("x")
        if self.is_spoiled and x.size:
            for _ in range(self.pick(0, 1, 1, 3)):
                x.flat[self.random.randrange(x.size)] = self.pick(math.nan, math.inf, -math.inf)
        self.feeds[name] = x
        self.blobs.append(Blob(name, tuple(shape)))
        return self.blobs[-1]

    def constant(self, array):
        name = self.name("w")
        self.weights[name] = np.asanyarray(array)
        return name

    def weight(self, *shape, scale=1.0):
        """Now and then one that another operator reads too, or one that the call feeds."""
        alike = [name for name, w in self.weights.items() if w.shape == shape and name.startswith("s")]
        if alike and self.chance(0.3):
            return self.pick(*alike)
        name = self.name("s")
        (self.feeds if self.chance(0.04) else self.weights)[name] = self.noise(shape, scale)
        return name

    def partner(self, x):
        """A blob of the same shape, which may be `x` itself."""
        others = [blob for blob in self.blobs if blob.shape == x.shape and blob != x]
        if others and self.chance(0.85):
            return self.pick(*others)
        return x if self.chance(0.4) else self.feed(x.shape)

    def neighbours(self, x, axis):
        """Two to four blobs that can be joined along `axis`."""

        def rest(blob):
            return len(blob.shape), blob.shape[:axis], blob.shape[axis + 1 :]

        fitting = [blob for blob in self.blobs if rest(blob) == rest(x)]
        parts = [x, *self.random.sample(fitting, min(len(fitting), self.pick(1, 1, 2, 3)))]
        self.random.shuffle(parts)
        return parts, resized(x.shape, axis, sum(part.shape[axis] for part in parts))

    def cut(self, size):
        ends = sorted(self.random.randint(size > 1, max(size - 1, size > 0)) for _ in range(self.pick(1, 1, 2)))
        return np.diff([0, *ends, size]).tolist()

    def grow(self, moves, count):
        for _ in range(count):
            small = [blob for blob in self.blobs if math.prod(blob.shape) < 400_000]
            self.random.choice(moves)(small[-1] if self.chance(0.6) else self.pick(*small))

    def output_names(self):
        """What nothing reads, and sometimes what something does."""
        written = [blob.name for blob in self.blobs if blob.name not in self.feeds]
        return [name for name in written if name in self.unread or self.chance(0.07)]

    def other_feeds(self):
        """In each call, one size of the first input changes wherever it occurs in inputs and masks."""
        shape = next(iter(self.feeds.values())).shape
        old = self.pick(*shape)
        changes = [(old, new) for new in dict.fromkeys((self.pick(0, 1, old + 1, old + 1, 2 * old), 1, 0, old + 2))]
        for old in shape[0], shape[-1], self.pick(*shape):
            changes.append((old, self.pick(0, 1, 2, 3, max(old - 1, 0), old + 1, old + 7, 3 * old)))
        return [
            {
                name: np.resize(x, [new if size == old else size for size in x.shape]) if name[0] in "xm" else x
                for name, x in self.feeds.items()
            }
            for old, new in dict.fromkeys(changes)
            if new <= old + 7 or math.prod(shape) * 3 ** shape.count(old) < 1_000_000
        ]

    def case(self, *model):
        others = self.other_feeds()
        shapes = [", ".join(f"{name}{list(x.shape)}" for name, x in feeds.items()) for feeds in (self.feeds, *others)]
        return Case(model, self.weights, self.feeds, others, "\n".join([" and then ".join(shapes), *self.lines]))


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])
