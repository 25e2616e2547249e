"""Made-up inputs, for tools that need shapes and not meaning."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from ...ops.adapters import Adapter
from ...ops.ir.schema import OpError, require_room
from ...ops.ir.types import FLOAT32, STRING, TensorType
from ...ops.model import Declared, full_name
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import GiveExample
from ...proto.base.wording import listing
from ..config import PredictorConfig
from ..converting.adapting import input_tensors
from ..predictor import Predictor
from ..specializing.specialize import Axis

if TYPE_CHECKING:
    from .demands import Demands

Shapes = Mapping[str, Sequence[int]]
Arrays = Mapping[str, np.ndarray]

OPEN_SIZES = 64, 512, 224, 1
"""For a size that nothing settles, the first of these that the model takes. A first axis is a batch of one."""


class UnknownShapeError(InputError):
    """An input cannot be made up."""


def example_inputs(
    config: PredictorConfig,
    shapes: Shapes | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    *,
    without: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """An array for each input but those in `without`, with sizes and values that fit the model and each other.

    A shape or dtype that is not given is the declared one. A dtype that is not declared either is float32. A sequence
    gets one member and a map none, and both come as their plain tensors.
    """
    return ExampleMaker(config, dtypes, without).fitted(shapes or {}, {}).make(shapes or {})


class ExampleMaker:
    """Goes by the model's declarations alone, until it is `fitted`."""

    def __init__(
        self, config: PredictorConfig, dtypes: Mapping[str, DTypeLike] | None = None, without: Collection[str] = ()
    ) -> None:
        self._config, self._interface = config, config.net.interface
        self._names = self._interface.input_names
        self._dtypes = {self._known(name): dtype for name, dtype in (dtypes or {}).items()}
        given = {full_name(name, self._names) for name in without}
        self._wanted = {
            name: self._interface.declared.get(name, Declared())
            for name in self._names
            if given.isdisjoint([name, *self._form(name).tensors(name)])
        }
        self._demands: Demands | None = None
        self._open_size = OPEN_SIZES[0]

    def _form(self, name: str) -> Adapter:
        return self._interface.input_adapters.get(name, Adapter("tensor"))

    def fitted(self, shapes: Shapes, given: Arrays) -> "ExampleMaker":
        """Learn from the graph what the declarations leave open. If nothing fits, the first guess stays.

        given: the inputs that are not made here.
        """
        from ..specializing.diagnosis import mending_while
        from .demands import Demands

        first = self.make(shapes)
        has_choice = bool(self._groups(self._settled(shapes))[1])
        if not has_choice and all(first[name].dtype.kind == "f" for name in self._wanted if name in first):
            return self
        # Unoptimized and in numpy, it packs and compiles nothing that a tool is about to time.
        probe = Predictor(replace(self._config, optimization=0, device="reference"))
        with mending_while(lambda: False):
            with contextlib.suppress(RecaffeError):
                self._demands = Demands.of(probe.graph({**given, **first}))
            for self._open_size in OPEN_SIZES if has_choice else ():
                with contextlib.suppress(RecaffeError):
                    probe.plan({**given, **self.make(shapes)})
                    return self
        self._open_size = OPEN_SIZES[0]
        return self

    def make(self, shapes: Shapes) -> dict[str, np.ndarray]:
        settled = self._settled(shapes)
        sizes, free = self._groups(settled)
        for group in free:
            is_cache = self._demands and not self._demands.caches.isdisjoint(group)
            sizes |= dict.fromkeys(group, 0 if is_cache else 1 if _is_batch(group) else self._open_size)
        sums = self._sums(sizes, free)
        sizes |= sums
        if self._demands:
            stated = dict.fromkeys(self._demands.axes.values(), self._open_size)  # of memories and containers
            sizes = self._demands.solved(
                stated | sizes, [group for group in free if sizes[group[0]] and group[0] not in sums]
            )
        random, arrays = np.random.default_rng(0), {}
        for name, declared in self._wanted.items():
            dtype = np.dtype(self._dtypes.get(name, FLOAT32 if declared.dtype is None else declared.dtype))
            shape = [sizes[name, axis] for axis in range(len(settled.get(name, declared.shape or ())))]
            array = self._filled(name, TensorType(dtype, tuple(shape)), sizes, random)
            held = {"sequence": [array], "map": {}}.get(self._form(name).form, array)
            arrays.update(input_tensors(self._interface, name, held))
        return arrays

    def _known(self, name: str) -> str:
        if (full := full_name(name, self._names)) not in self._names:
            raise InputError(f"the model has no input named {name!r}. Its inputs are: {listing(self._names)}.")
        return full

    def _settled(self, shapes: Shapes) -> dict[str, Sequence[int]]:
        """Those given, and for an input that declares none, the one that the model was saved with."""
        settled: dict[str, Sequence[int]] = {self._known(name): shape for name, shape in shapes.items()}
        for name, saved in self._interface.examples.items():
            if name in self._wanted and self._wanted[name].shape is None:
                settled.setdefault(name, [size or 1 for size in saved])
        if missing := [
            name
            for name, declared in self._wanted.items()
            if name not in settled and declared.shape is None and self._form(name).form != "map"
        ]:
            fact = f"the model does not declare the shape of {listing(missing)}"
            raise UnknownShapeError(fact, GiveExample(missing[0]))
        return settled

    def _groups(self, settled: Shapes) -> tuple[dict[Axis, int], list[list[Axis]]]:
        """The sizes that are known, and the other axes by their names, in the order in which they should give way.

        If axes of one name are given different sizes, the first counts.
        """
        sizes = {(name, axis): size for name, shape in settled.items() for axis, size in enumerate(shape)}
        named: dict[str, int] = {}
        for name, shape in settled.items():
            for word, size in zip(self._interface.declared.get(name, Declared()).shape or (), shape, strict=False):
                if isinstance(word, str):
                    named.setdefault(word, size)
        groups: dict[str | Axis, list[Axis]] = defaultdict(list)
        for name, declared in self._wanted.items():
            for axis, word in enumerate(() if name in settled else declared.shape or ()):
                if isinstance(word, int) or word in named:
                    sizes[name, axis] = word if isinstance(word, int) else named[word]
                else:
                    groups[word or (name, axis)].append((name, axis))
        return sizes, sorted(groups.values(), key=_is_batch, reverse=True)[::-1]

    def _sums(self, sizes: Mapping[Axis, int], free: Sequence[Sequence[Axis]]) -> dict[Axis, int]:
        """For the axes that exporters name as a sum of others, as in "past_length + length" or "past_length + 1"."""
        words = {
            (name, axis): word
            for name in self._names
            for axis, word in enumerate(self._interface.declared.get(name, Declared()).shape or ())
            if isinstance(word, str) and (name, axis) in sizes
        }
        named, sums = {word: sizes[axis] for axis, word in words.items()}, dict[Axis, int]()
        for group in free:
            terms = [term.strip() for term in words.get(group[0], "").split("+")]
            if len(terms) > 1 and all(term in named or term.isdecimal() for term in terms):
                sums |= dict.fromkeys(group, sum(named[term] if term in named else int(term) for term in terms))
        return sums

    def _filled(
        self, name: str, type_: TensorType, sizes: Mapping[Axis, int], random: np.random.Generator
    ) -> np.ndarray:
        """Noise from 0 to 1 for floats. Integers that the graph tells nothing about are ones."""
        try:
            require_room(type_, "a made-up input")
        except OpError as error:
            raise InputError(error.fact) from None
        shape, dtype, demands = type_.sizes, type_.dtype, self._demands
        if dtype.kind == "f":
            return random.random(shape, np.float32).astype(dtype)
        if demands and name in demands.rows and dtype.kind in "iu":
            rows = min(demands.value(demands.rows[name], sizes), np.iinfo(dtype).max)
            return random.integers(max(rows, 1), size=shape).astype(dtype)
        if demands and name in demands.values:
            return np.full(shape, demands.value(demands.values[name], sizes)).astype(dtype)
        return np.full(shape, b"1" if dtype == STRING else 1, dtype)


def _is_batch(group: Sequence[Axis]) -> bool:
    return group[0][1] == 0
