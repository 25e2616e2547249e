"""Keep the executables of a config, with the weights that are packed for them."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...ops.cpu.jit.library import TARGET, MachineCode
from ...ops.cpu.stages import RUNTIME_KERNELS
from ...ops.process.interrupts import importing
from ...ops.process.locks import Lock
from ..runtime import Program
from ..specializing import Feeds, Guards, Variants
from ..specializing.variants import Findings
from .entry import Entry
from .gpu_signs import signs_of_a_gpu
from .keys import is_enabled, key_of

if TYPE_CHECKING:
    from ..config import PredictorConfig

GRAPHS_KEPT = 8
MAX_SAVES = 32
"""In one process. A model that needs a plan for each call must not write for each."""


class KeptGraph(NamedTuple):
    """What is left of a graph: which calls it serves, and how to run those."""

    guards: Guards
    dtypes: Sequence[np.dtype]
    """Of its inputs."""
    output_shapes: Sequence[tuple[int | None, ...]]
    program: Program


class _Record(NamedTuple):
    graphs: Sequence[KeptGraph]
    findings: Findings
    runtime_code: Sequence[MachineCode]


class KeptPlans:
    def __init__(self, entry: Entry, name: str, variants: Variants) -> None:
        self._entry, self._name, self._variants = entry, name, variants
        self._graphs: Sequence[KeptGraph] = ()
        self._derived: dict[Hashable, np.ndarray] | None = None
        self._derived_name = f"derived-{TARGET}"  # a recipe does not say for which CPU it packs
        self._saving, self._saves_left = Lock(), MAX_SAVES
        if parcels := entry.read(name):
            with importing():
                record: _Record = entry.unwrap(parcels[0])
            self._graphs = record.graphs
            variants.recall(record.findings)
            for kernel, code in zip(RUNTIME_KERNELS, record.runtime_code, strict=True):
                kernel.adopt(code)
            entry.note_use()
        self._findings = variants.findings

    @classmethod
    def of(cls, config: "PredictorConfig", variants: Variants) -> "KeptPlans | None":
        """None unless the net and all its weights come from the cache."""
        model, net, interface = config.workspace.kept, config.net, config.net.interface
        if not model or net.identity is None or not is_enabled():
            return None
        if any(model.blobs.get(name) is not weight for name, weight in variants.weights.items()):
            return None
        ports = interface.inputs, interface.outputs, interface.declared, interface.redeclared, interface.memories
        options = config.level, config.disabled_passes, config.thread_count, config.precision
        machine = TARGET, signs_of_a_gpu() if config.device == "auto" else None
        return cls(model.entry, f"plans-{key_of(net.identity, model.identity, ports, options, machine)}", variants)

    def serving(self, feeds: Feeds) -> KeptGraph | None:
        return next((graph for graph in self._graphs if graph.guards.hold(feeds)), None)

    def program_for(self, guards: Guards) -> Program | None:
        return next((graph.program for graph in self._graphs if graph.guards == guards), None)

    def offer_packed_weights(self) -> None:
        """Before a graph is made, so that its plans map what any earlier process has packed."""
        with self._saving:
            if self._derived is None:
                parcels = self._entry.read(self._derived_name)
                with importing():
                    self._derived = self._entry.unwrap(parcels[0]) if parcels else {}
                self._variants.constants.adopt(self._derived or {})

    def save(self, graph: KeptGraph) -> None:
        with self._saving:
            others = [other for other in self._graphs if other.guards != graph.guards]
            self._graphs = [graph, *others][:GRAPHS_KEPT]
            self._write()

    def save_findings(self) -> None:
        """If a call that needed no plan has still had to lower the net."""
        if any(new is not old for new, old in zip(self._variants.findings, self._findings, strict=True)):
            with self._saving:
                self._write()

    def _write(self) -> None:
        self._findings = self._variants.findings
        if not self._saves_left or self._variants.has_fallen_back or not is_enabled():
            return
        self._saves_left -= 1
        entry, record = self._entry, _Record(self._graphs, self._findings, [x.code for x in RUNTIME_KERNELS])
        try:
            entry.write(self._name, [entry.wrap(record)])
            if self._derived is not None:
                known = self._variants.constants.arrays()
                on_disk = {key: x for key, x in known.items() if entry.locate(byte_bounds(x))}
                entry.write(self._derived_name, [entry.wrap(on_disk)])
        except OSError:
            self._saves_left = 0
