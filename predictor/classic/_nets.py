"""Nets that run against a store.

Caffe2 keeps every blob that a net writes, which would forbid fusing operators and reusing memory. So a run computes
only the final blobs, and those that were read after the run before. It keeps its inputs, from which any other blob is
computed when someone asks for it.
"""

import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...ops.caffe2.aliases import sharing_after, with_shared_writes
from ...ops.caffe2.inputs import find_weights
from ...ops.caffe2.net import Caffe2Net
from ...ops.caffe2.outputs import infer_outputs
from ...ops.caffe2.reading import may_optimize, steps_of
from ...ops.caffe2.scopes import with_empty_blobs
from ...ops.caffe2.seeds import is_seeded, random_steps
from ...ops.caffe2.steps import PRIVATE, NetStep, needed_for, operands, optional_reads, outside_reads, written
from ...ops.caffe2.support import check_support
from ...ops.caffe2.table import OPERATORS
from ...ops.ir.types import INT64
from ...ops.model import CALL_COUNT, Interface, with_examples
from ...proto import NetDef
from ..config import PredictorConfig
from ..loading import run_init_net
from ..predictor import Predictor
from ..workspace import Workspace
from ._errors import ClassicError
from ._files import ScriptModel
from ._store import Blob, Store

PREDICTORS_KEPT = 6


class CreatedNet:
    def __init__(self, net: NetDef, store: Store) -> None:
        self._store = store
        self.operator_count = len(net.op)
        self._openers = {name: Blob(opener=op) for op in net.op if op.type == "CreateDB" for name in op.output}
        self._may_optimize = may_optimize(net)
        self._declared_outputs = set(net.external_output)
        self._as_saved = _checked_steps(net, store)
        self._is_seeded = is_seeded(self._as_saved)
        self._link()

    def _link(self) -> None:
        """Work out what the net reads from the store as it is now, and what it writes there."""
        store, optional = self._store, optional_reads(self._as_saved)
        existing = set(filter(store.holds_tensor, optional))
        self._unshared = with_empty_blobs(self._as_saved, existing)
        self._steps = steps = with_shared_writes(self._unshared, store.sharing)
        self._sharing = store.sharing, sharing_after(self._unshared, store.sharing)
        """Before and after a run."""
        # Once such a blob has a value, a run in which control flow does not write it must keep that value.
        self._awaited = (self._declared_outputs | operands(steps)).intersection(optional) - existing
        self._reads = list(outside_reads(steps))
        self._weights = find_weights(steps)
        writers = {name: step for name, step in written(steps).items() if not name.endswith(PRIVATE)}
        self.writes = list(writers)
        self._results = frozenset(name for name, step in writers.items() if not _is_side_output(name, step))
        final = {*self._declared_outputs, *infer_outputs(steps), *self._reads}
        # Random numbers cannot be drawn again later, and an init net's blobs are all wanted.
        is_eager = any(random_steps(steps)) or not self._reads
        self._always = frozenset(final.intersection(writers)) | (self._results if is_eager else frozenset())
        self._prepared: _PreparedNet | None = None
        self._asked: set[str] = set()
        self._just_changed: set[str] = set()
        for name in self.writes:
            store.create(name)

    def run(self, earlier_runs: int = 0) -> None:
        """`earlier_runs` is how far seeded operators have come. One CreatedNet may stand for several nets."""
        store = self._store
        count = {CALL_COUNT: np.array(earlier_runs, INT64)} if self._is_seeded else {}
        store.blobs.update(self._openers)
        if any(map(store.holds_tensor, self._awaited)) or self._shares_otherwise():
            self._link()
        if not self._reads:
            net = Caffe2Net(needed_for(self.writes, self._steps), Interface((), tuple(self.writes), tuple(count)))
            for name, array in run_init_net(net, count).items():
                store.keep(name, array, is_parameter=True)
            store.sharing = self._sharing[1]
            return
        prepared = self._current_prepared()
        feeds = {name: store.array(name) for name in prepared.inputs} | count
        run = _RunBlobs(prepared, feeds, prepared.compute(self._always | self._asked, feeds), self._results)
        self._asked = run.asked
        store.blobs.update(dict.fromkeys(self.writes, Blob(run.read)))
        store.sharing = self._sharing[1]

    def _shares_otherwise(self) -> bool:
        """Whether an Alias that was made or ended since linking changes what the net's in-place writes reach."""
        sharing = self._store.sharing
        if sharing == self._sharing[0]:
            return False
        self._sharing = sharing, sharing_after(self._unshared, sharing)
        return [x.writes for x in with_shared_writes(self._unshared, sharing)] != [x.writes for x in self._steps]

    def _current_prepared(self) -> "_PreparedNet":
        """A blob that changes becomes an input. A weight is folded in afresh instead, unless it keeps changing."""
        prepared, find = self._prepared, self._store.find
        if prepared is None:
            inputs = self._likely_inputs()
        else:
            changed = {name for name, blob in prepared.constants.items() if find(name) is not blob}
            again, self._just_changed = changed & self._just_changed, changed
            if not changed:
                return prepared
            inputs = {*prepared.inputs, *again, *filter(self._may_vary, changed)}
        self._prepared = _PreparedNet(self._steps, self._reads, inputs, self._store, self._may_optimize)
        return self._prepared

    def _likely_inputs(self) -> set[str]:
        inputs = {name for name in self._reads if self._may_vary(name) or name in self._always}
        # With no input at all, the whole net would be folded into a constant.
        return inputs or set(self._reads[:1])

    def _may_vary(self, name: str) -> bool:
        blob = self._store.find(name)
        return name not in self._weights and not (blob and blob.is_parameter)


class _PreparedNet:
    """A net over fixed constants, with a predictor for each set of blobs that is wanted from it."""

    def __init__(
        self, steps: Sequence[NetStep], reads: Sequence[str], inputs: Collection[str], store: Store, optimizes: bool
    ) -> None:
        self.inputs = own_inputs = tuple(name for name in reads if name in inputs)
        self.constants = {name: store.find(name) for name in reads if name not in inputs}
        count = (CALL_COUNT,) if is_seeded(steps) else ()
        examples = {name: store.example(name) for name in set(own_inputs) - find_weights(steps)}
        workspace = Workspace()
        workspace.adopt({name: store.array(name) for name in self.constants})

        @functools.lru_cache(PREDICTORS_KEPT)
        def predictor(outputs: frozenset[str]) -> Predictor:
            needed = needed_for(outputs, steps)
            read = outside_reads(needed)
            interface = Interface(
                inputs=(*(name for name in own_inputs if name in read), *count),
                outputs=tuple(sorted(outputs)),
                defaults=tuple(name for name in read if name not in own_inputs),
                unused=tuple(name for name in own_inputs if name not in read),
            )
            return Predictor(
                PredictorConfig(Caffe2Net(needed, with_examples(interface, examples), optimizes), workspace)
            )

        self._predictor = predictor

    def compute(self, outputs: frozenset[str], feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self._predictor(outputs)(feeds) if outputs else {}


class _RunBlobs:
    """The blobs of one run."""

    def __init__(
        self,
        prepared: _PreparedNet,
        feeds: Mapping[str, np.ndarray],
        known: dict[str, np.ndarray],
        results: frozenset[str],
    ) -> None:
        self._prepared, self._feeds, self._known, self._results = prepared, feeds, known, results
        self._has_missed = False
        self.asked: set[str] = set()

    def read(self, name: str) -> np.ndarray:
        if name not in self._known:
            # Whoever wants a second inner blob is likely to want them all.
            wanted = self._results | {name} if self._has_missed and name in self._results else frozenset([name])
            self._known = self._prepared.compute(wanted, self._feeds) | self._known
            self._has_missed = True
        self.asked.add(name)
        return self._known[name]


def _checked_steps(net: NetDef, store: Store) -> list[NetStep]:
    blobs = store.visible()
    openers = NetDef(op=[blob.opener for blob in blobs.values() if blob.opener])
    model = ScriptModel([openers], net, root_folder=store.root_folder)
    steps = steps_of(net, model)
    check_support(steps, f"net '{net.name}'")
    for name, reader in outside_reads(steps).items():
        if name not in blobs and name not in reader.optional:
            raise ClassicError(
                f"{reader.origin} encountered a non-existing input blob: {name}", "Feed it, or run the init net, first."
            )
    return steps


def _is_side_output(name: str, writer: NetStep) -> bool:
    return writer.writes.index(name) >= OPERATORS[writer.type].outputs
