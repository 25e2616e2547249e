"""Ask of a predictor whether given rows may share a call."""

from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ...ops.ir.graph import Graph, NodeError, Value, constant
from ...ops.model import Interface
from ...ops.process.bounded_cache import BoundedCache
from ...ops.process.locks import Lock
from ...ops.process.postponing import postpone_if_hurried
from ...proto.base.errors import InputError, RecaffeError
from ..converting.adapting import plain_inputs
from ..converting.feeds import checked_feeds
from ..predictor import Predictor
from ..specializing import Variants
from .doubt import Doubt, UnprovedError
from .premises import Premises
from .proof import prove
from .unrolling import known_if_empty, unrolled

PROOFS_KEPT = 1024

Arrays = Mapping[str, np.ndarray]


class Prover:
    """Proves once for each size of batch and shape of row, for the present weights and a state that is fresh."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._interface = predictor, predictor.config.net.interface
        self._proofs: WeakKeyDictionary[Variants, BoundedCache[Premises | Doubt]] = WeakKeyDictionary()
        """A weight may decide a branch, so they go with the weights that they were made for."""

    def doubt(self, batch: Arrays) -> Doubt | None:
        """None if each row along the first axis of every input is proved to get the result that it would get alone.

        Where the model fixes its batch size, that is the result that the row gets in any place of any batch.
        """
        feeds = checked_feeds(self._interface, plain_inputs(self._interface, batch))
        counts = {x.shape[:1] for x in feeds.values()}
        if counts == {(1,)}:
            return None
        if len(counts) != 1 or counts & {(), (0,)}:
            return Doubt("the inputs do not hold one number of rows")
        ((count,),) = counts
        key = tuple((name, x.shape, x.dtype) for name, x in feeds.items())
        variants = self._predictor.config.variants()
        if (proofs := self._proofs.get(variants)) is None:
            proofs = self._proofs.setdefault(variants, BoundedCache(PROOFS_KEPT, Lock()))
        if key not in proofs:
            postpone_if_hurried()
        found = proofs.get(key, lambda: self._prove(feeds, count))
        return found if isinstance(found, Doubt) else found.doubt(list(feeds.values()))

    def _prove(self, feeds: Arrays, count: int) -> Premises | Doubt:
        is_fixed = fixed_batch_size(self._interface) is not None
        try:
            alone = None if is_fixed else self._unrolled({name: x[:1] for name, x in feeds.items()})
            batch = self._unrolled(feeds)
            return Premises(prove(batch, alone, count, self._interface.outputs), batch)
        except UnprovedError as error:
            return error.doubt
        except (RecaffeError, NodeError) as error:
            refusal = error.blamed_on(InputError) if isinstance(error, NodeError) else error
            return Doubt(f"the model does not take {count} rows at once: {refusal.worded(lambda remedy: '')}")

    def _unrolled(self, feeds: Arrays) -> Graph:
        """The graph that really runs, after every pass."""
        state = self._fresh_state(feeds)
        graph = self._predictor.graph(feeds)
        inputs = []
        for x, (name, array) in zip(graph.inputs, {**feeds, **state}.items(), strict=True):
            if name in state:
                inputs.append(constant(array.astype(x.type.dtype), name))
            elif x.is_constant:
                raise UnprovedError(None, f"the model takes sizes from the values of '{name}'")
            else:
                inputs.append(known_if_empty(Value(name, x.type.with_shape(array.shape))))
        return unrolled(replace(graph, outputs=graph.outputs[: len(self._interface.outputs)]).pruned(), inputs)

    def _fresh_state(self, feeds: Arrays) -> dict[str, np.ndarray]:
        variants = self._predictor.config.variants()
        names = [name for name in self._interface.state if name not in feeds]
        stored = {name: variants.weights[name].array for name in names if name in variants.weights}
        state = stored | variants.first_values.beside({**stored, **feeds})
        return {name: state[name] for name in names}


def fixed_batch_size(interface: Interface) -> int | None:
    declared = (interface.declared.get(name) for name in interface.inputs)
    return next((x.sizes[0] for x in declared if x and x.sizes and x.sizes[0]), None)
