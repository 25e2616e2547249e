"""A saved ONNX model as nets that are ready to lower."""

import difflib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from ...proto.base.errors import InputError, ModelError, UnsupportedError
from ...proto.base.remedies import ChooseOutputs
from ...proto.base.wording import listing, located
from ...proto.model import OnnxSource
from ..ir.graph import Origin
from ..model import CALL_COUNT, Interface, Model, Net, Outline, full_name
from ..process.weight_file import Keep
from ..wording import describe_uses
from . import operators  # noqa: F401  (fills the table)
from .declared import adapter_of, declared_tensors, output_adapters, tensor_names
from .left_out import remedies_for
from .net import OnnxNet
from .parsed_graph import Call, ParsedGraph
from .reading import read
from .table import OPERATORS
from .tensors import COMPUTABLE

_PACKED_INPUTS = {"com.microsoft.MatMulNBits": 1, "com.microsoft.GatherBlockQuantized": 0}


def _embedded(call: Call) -> Iterator[tuple[str, np.ndarray]]:
    if call.operator == "Constant" and isinstance(value := call.arguments.get("value"), np.ndarray):
        yield call.origin.output, value
    if call.operator.startswith("ai.onnx.ml."):  # such as thresholds, leaves and coefficients
        yield from (("", array) for array in _floats_in(tuple(call.arguments.values())))
    for body in call.bodies.values():
        yield from ((name, held.array) for name, held in body.constants.items())


def _floats_in(argument: object) -> Iterator[np.ndarray]:
    if isinstance(argument, tuple) and not all(isinstance(member, float) for member in argument):
        yield from (array for member in argument for array in _floats_in(member))
    elif isinstance(argument, tuple | np.ndarray) and (array := np.asarray(argument)).dtype.kind == "f":
        yield array.astype(np.float32)  # as the file has them


class OnnxModel(Model):
    def __init__(self, source: OnnxSource, with_weights: bool, keep: Keep) -> None:
        self._label = source.label
        with located(source.label):
            self._contents = read(source, with_weights, keep)

    def outline(self) -> Outline:
        contents = self._contents
        defined = sorted({call.operator for call in contents.calls if call.function})
        notes = [f"{name} runs as the operators by which the standard defines it" for name in defined]
        written = [call.as_written() for call in contents.calls]
        calls = list(ParsedGraph.of((), (), contents.calls, {}).all_calls())
        return Outline(
            "ONNX",
            written,
            contents.inputs,
            contents.outputs,
            contents.declared,
            notes,
            embedded=[weight for call in calls for weight in _embedded(call)],
            packed={
                call.inputs[at]: 8 // bits
                for call in calls
                if (at := _PACKED_INPUTS.get(call.operator, len(call.inputs))) < len(call.inputs)
                and (bits := call.arguments.get("bits", 4)) in (2, 4)
            },
        )

    def init_count(self) -> int:
        return 1

    def init_net(self, index: int, blobs: Mapping[str, np.ndarray]) -> Net:
        names = tuple(self._contents.weights)
        return OnnxNet(ParsedGraph.of((), names, (), self._contents.weights), Interface((), names, ()), {})

    def predict_net(
        self,
        blobs: Mapping[str, np.ndarray],
        initialized: Collection[str],
        outputs: Sequence[str] | None,
        extra_outputs: Sequence[str],
    ) -> Net:
        contents = self._contents
        requested = self._requested([*(outputs or ()), *extra_outputs])
        chosen = list(dict.fromkeys([*(contents.outputs if outputs is None else ()), *requested]))
        parsed = ParsedGraph.of((), (), contents.calls, {}).cut_to(chosen)
        read = parsed.outside_reads
        inputs = [name for name in contents.inputs if outputs is None or name in read]
        defaults = [name for name in read if name not in contents.inputs]
        self._check_support(parsed, inputs)
        self._check_links({name: read[name] for name in defaults if name not in blobs})
        unused = [
            name for name in (*contents.inputs, *contents.initializers) if name not in read and name not in inputs
        ]
        is_seeded = any("seed" in call.arguments and "." not in call.operator for call in parsed.all_calls())
        state = (CALL_COUNT,) if is_seeded else ()
        taken = {name: adapter for name in inputs if (adapter := adapter_of(contents.declared[name]))}
        given = output_adapters(chosen, parsed.calls, contents.declared)
        interface = Interface(
            tensor_names(inputs, taken),
            tensor_names(chosen, given),
            tuple(defaults),
            state,
            tuple(unused),
            contents.declared | declared_tensors(given | taken, contents.declared),
            input_adapters=taken,
            output_adapters=given,
            heading=contents.heading,
        )
        return OnnxNet(parsed, interface, contents.metadata)

    def _requested(self, names: Sequence[str]) -> list[str]:
        contents = self._contents
        known = {*contents.inputs, *contents.initializers, *(y for call in contents.calls for y in call.outputs if y)}
        full = [full_name(name, known) for name in names]
        if unknown := [name for name in full if name not in known]:
            close = difflib.get_close_matches(unknown[0], known, n=1)
            raise InputError(
                f"the model has no value named {listing(map(repr, unknown))}."
                + (f" Did you mean '{close[0]}'?" if close else "")
                + f" Its outputs are: {listing(contents.outputs)}."
            )
        return full

    def _check_support(self, parsed: ParsedGraph, inputs: Sequence[str]) -> None:
        uses: dict[str, list[Origin]] = defaultdict(list)
        for call in parsed.all_calls():
            if call.unsupported:
                uses[call.unsupported].append(call.origin)
        if uses:
            lines = "".join(f"\n  {describe_uses(form, users, OPERATORS)}" for form, users in uses.items())
            raise UnsupportedError(
                f"{self._label} needs operators that recaffe does not run:{lines}",
                *remedies_for(uses),
                ChooseOutputs("run only a part of the model that does without them"),
            )
        for name in inputs:
            declared = self._contents.declared[name]
            if (declared.containers and not adapter_of(declared)) or declared.dtype not in {None, *COMPUTABLE}:
                kind = declared.type_text if declared.containers else declared.dtype
                raise UnsupportedError(f"input '{name}' is {kind}, which recaffe does not take.", place=self._label)

    def _check_links(self, missing: Mapping[str, Origin | None]) -> None:
        for name, reader in missing.items():
            if name not in self._contents.initializers:
                use = f"{reader} reads" if reader else "it declares the output"
                raise ModelError(
                    f"{use} '{name}', but no operator writes it and it is not an input.", place=self._label
                )
        if missing:
            raise ModelError(
                f"Blob not found: {listing(missing)}. {self._label} needs these weights, "
                "and with run_init=False the parent workspace must supply them."
            )
