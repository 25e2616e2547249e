"""A saved Caffe2 model as nets that are ready to lower."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...proto.base.errors import ModelError, UnsupportedError
from ...proto.base.remedies import PythonAdvice
from ...proto.base.wording import listing
from ...proto.model import SavedModel
from ..model import CALL_COUNT, Interface, Model, Net, Outline, with_examples
from . import operators  # noqa: F401  (fills the table)
from .aliases import Sharing, sharing_after, with_shared_writes, without
from .inputs import find_placeholders, find_weights, infer_inputs
from .net import Caffe2Net
from .outline import outline_of
from .outputs import check_requested, cut_down, find_state, infer_outputs
from .reading import may_optimize, steps_of
from .scopes import with_empty_blobs
from .seeds import is_seeded
from .steps import NetStep, downstream_of, needed_for, operands, optional_reads, outside_reads, written
from .support import check_support, is_unsupported
from .training import fed_by_readers, forward_steps
from .truncation import check_whole


class Caffe2Model(Model):
    def __init__(self, saved: SavedModel) -> None:
        self._saved = saved
        readers = saved.reader_blobs
        self._external = [name for name in dict.fromkeys(saved.predict_net.external_input) if name not in readers]
        self._init_steps: dict[int, list[NetStep]] = {}  # of the init nets that have been asked for

    def outline(self) -> Outline:
        return outline_of(self._saved)

    def init_count(self) -> int:
        return len(self._saved.init_nets)

    def init_net(self, index: int, blobs: Mapping[str, np.ndarray]) -> Net:
        """Unsupported operators are left out here, so that `predict_net` can list them together with its own."""
        as_saved = with_empty_blobs(steps_of(self._saved.init_nets[index], self._saved), blobs)
        steps = self._init_steps[index] = with_shared_writes(as_saved, sharing_after(self._initialization()))
        blocked = downstream_of(is_unsupported, self._initialization())
        outputs = [name for name, writer in written(steps).items() if writer not in blocked]
        needed = needed_for(outputs, steps)
        readers = outside_reads(needed)
        _check_links(readers, blobs, "no earlier operator writes it and the workspace does not hold it")
        return Caffe2Net(needed, Interface((), tuple(outputs), tuple(readers)))

    def predict_net(
        self,
        blobs: Mapping[str, np.ndarray],
        initialized: Collection[str],
        outputs: Sequence[str] | None,
        extra_outputs: Sequence[str],
    ) -> Net:
        net = self._saved.predict_net
        supplied = {*blobs, *written(self._initialization())}
        as_saved = steps_of(net, self._saved)
        # What control flow may skip keeps the workspace's value if anything can see that. It outlives the call
        # only if the net itself computes with it, so that no caller gets another's output.
        declared = {*net.external_input, *(self._saved.inputs or ())}
        skippable = optional_reads(as_saved).keys() - operands(as_saved) - declared
        returned = {*self._own_outputs(as_saved), *(outputs or ()), *extra_outputs}
        as_saved = with_empty_blobs(as_saved, declared | supplied - (skippable - returned))
        if outputs is not None:
            self._external += [
                name for name in fed_by_readers(as_saved) if name not in self._external and self._external
            ]
            as_saved = forward_steps(as_saved)
        sharing = sharing_after(self._initialization())
        steps = with_shared_writes(as_saved, sharing)
        own_outputs = self._own_outputs(as_saved)
        all_inputs, parameters = self._inputs(steps, own_outputs, blobs, supplied)

        known = dict.fromkeys([*written(steps), *outside_reads(steps), *all_inputs, *blobs])
        check_requested([*(outputs or ()), *extra_outputs], known, own_outputs)
        chosen = list(own_outputs if outputs is None else outputs)
        chosen += [name for name in dict.fromkeys(extra_outputs) if name not in chosen]
        if outputs is not None:
            steps = cut_down(steps, chosen, all_inputs)
        state = [name for name in find_state(steps, all_inputs) if name not in skippable]
        needed = needed_for([*chosen, *state], steps)
        read = _read_from_outside(steps, chosen)
        inputs = [name for name in all_inputs if outputs is None or name in read]

        initialization = self._initialization() if outputs is None else needed_for(read, self._initialization())
        check_support([*initialization, *needed], self._saved.label)
        if outputs is None:
            check_whole(self._saved, initialization, steps)
        self._check_calls_alike(as_saved, sharing, all_inputs, [*chosen, *state])
        if not chosen and not state:
            raise ModelError(f"{self._saved.label} has no outputs: it declares none, and leaves no blob unread.")
        self._check_sources(steps, chosen, supplied)
        if self._saved.inputs is not None:
            self._check_supplied([name for name in read if name not in supplied and name not in inputs])
        elif initialized or (self._saved.file and not self._saved.init_nets):
            self._check_supplied(self._mistaken_for_inputs(inputs, find_weights(steps) - supplied, parameters))

        fed, used = set(inputs), {*read, *inputs}
        defaults = [name for name in read if name not in fed]
        unused = [name for name in dict.fromkeys([*all_inputs, *self._external]) if name not in used]
        state += [CALL_COUNT] if is_seeded(needed) else []
        interface = Interface(tuple(inputs), tuple(chosen), tuple(defaults), tuple(state), tuple(unused))
        dummies = {name: blobs[name].shape for name in used - find_weights(steps) - set(state) if name in blobs}
        interface = with_examples(interface, dummies)
        return Caffe2Net(needed, interface, may_optimize(net))

    def _own_outputs(self, steps: Sequence[NetStep]) -> list[str]:
        return self._saved.outputs or list(self._saved.predict_net.external_output) or infer_outputs(steps)

    def _initialization(self) -> list[NetStep]:
        return [step for steps in self._init_steps.values() for step in steps]

    def _inputs(
        self, steps: Sequence[NetStep], outputs: Sequence[str], blobs: Mapping[str, np.ndarray], supplied: set[str]
    ) -> tuple[list[str], set[str]]:
        """The whole net's inputs, and the other blobs that it gets from the workspace."""
        read = _read_from_outside(steps, outputs)
        if self._saved.inputs is not None:
            inputs = list(dict.fromkeys(self._saved.inputs))
        else:
            placeholders = find_placeholders(steps, blobs, self._saved.init_nets)
            inputs = infer_inputs(read, self._external, supplied, placeholders)
        return inputs, set(read).difference(inputs)

    def _check_calls_alike(
        self, steps: Sequence[NetStep], first: Sharing, inputs: Collection[str], wanted: Sequence[str]
    ) -> None:
        """One graph serves all calls, so it must not matter that a call changes which blobs share storage."""
        first, later = without(first, inputs), without(sharing_after(steps, first), inputs)
        if later == first:
            return
        ways = [
            [(x.origin, x.writes) for x in needed_for(wanted, with_shared_writes(steps, each))]
            for each in (first, later)
        ]
        if ways[0] != ways[1]:
            names = listing(name for group in sorted({*first} ^ {*later}) for name in group)
            raise UnsupportedError(
                f"{self._saved.label} writes in place to blobs whose Alias one call changes for the next: {names}",
                "Use Copy in its place, or run the net through recaffe.predictor.classic.",
            )

    def _check_sources(self, steps: Sequence[NetStep], outputs: Sequence[str], supplied: set[str]) -> None:
        """Catch misspelt names, which would otherwise pass for inputs."""
        listed = {*supplied, *self._external, *(self._saved.inputs or ())}
        readers = outside_reads(steps)
        if self._external:
            _check_links(readers, listed, "no earlier operator writes it and it is not an external input")
        available = {*listed, *readers, *written(steps)}
        if lost := [name for name in outputs if name not in available]:
            raise ModelError(
                f"{self._saved.label} declares the output {listing(map(repr, lost))}, which nothing writes"
            )

    def _mistaken_for_inputs(self, inputs: Sequence[str], weights: set[str], parameters: set[str]) -> list[str]:
        """The `weights` among the inputs, unless they are listed as exporters list inputs: before the parameters."""
        first_parameter = next((index for index, name in enumerate(self._external) if name in parameters), 0)
        return [name for name in inputs if name in weights and name not in self._external[:first_parameter]]

    def _check_supplied(self, missing: Sequence[str]) -> None:
        if missing:
            cause = "Is that the right init net, and whole?" if self._init_steps else "Pass its init net too."
            raise ModelError(
                f"Blob not found: {listing(missing)}. {self._saved.label} needs these weights, "
                "but no init net supplies them",
                cause,
                PythonAdvice("A parent workspace may supply them instead."),
            )


def _read_from_outside(steps: Sequence[NetStep], outputs: Sequence[str]) -> list[str]:
    """What the steps read from outside, and the outputs that just pass through."""
    made = written(steps)
    return list(dict.fromkeys([*outside_reads(steps), *(name for name in outputs if name not in made)]))


def _check_links(readers: Mapping[str, NetStep], sources: Collection[str], reason: str) -> None:
    if broken := [name for name in readers if name not in sources]:
        others = f" The same goes for {listing(broken[1:])}." if broken[1:] else ""
        raise ModelError(f"{readers[broken[0]].origin} reads '{broken[0]}', but {reason}.{others}")
