"""What a client is told about a model's inputs and outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...ops.ir.types import FLOAT32
from ...ops.model import Declared, Interface
from ...proto.base.errors import UnsupportedError
from ...proto.base.remedies import ChooseOutputs
from .responses import VERSION
from .tensors import datatype_of


class Metadata:
    """The protocol has no word for an unknown type or rank. What a model leaves open is learned from its first call."""

    def __init__(self, name: str, interface: Interface) -> None:
        _require_tensors(name, interface)
        self.has_learned = False
        self._name, self._interface = name, interface
        self._seen: dict[tuple[str, str], tuple[np.dtype, int]] = {}

    def learn(self, feeds: Mapping[str, np.ndarray], outputs: Mapping[str, np.ndarray]) -> None:
        for role, arrays in ("input", feeds), ("output", outputs):
            self._seen.update({(role, name): (x.dtype, x.ndim) for name, x in arrays.items()})
        self.has_learned = True

    def description(self) -> dict[str, Any]:
        return {"name": self._name, "versions": [VERSION], "platform": "recaffe"} | {
            f"{role}s": self._tensors(role) for role in ("input", "output")
        }

    def configuration(self) -> dict[str, Any]:
        """The same as Triton spells it, which many of its clients ask for. 0 says that shapes have their batch axis."""
        return {"name": self._name, "platform": "recaffe", "backend": "recaffe", "max_batch_size": 0} | {
            role: [
                {"name": x["name"], "data_type": f"TYPE_{x['datatype'].replace('BYTES', 'STRING')}", "dims": x["shape"]}
                for x in self._tensors(role)
            ]
            for role in ("input", "output")
        }

    def _tensors(self, role: str) -> list[dict[str, Any]]:
        interface, entries = self._interface, []
        for name in interface.inputs if role == "input" else interface.outputs:
            declared, (dtype, rank) = (
                interface.declared.get(name, Declared()),
                self._seen.get((role, name), (FLOAT32, 1)),
            )
            entry: dict[str, Any] = {
                "name": name,
                "datatype": datatype_of(dtype if declared.dtype is None else declared.dtype),
                "shape": [-1] * rank if declared.sizes is None else [-1 if n is None else n for n in declared.sizes],
            }
            if role == "output" and name in interface.output_adapters:  # the scores of a ZipMap
                entry["shape"] = [-1, len(labels := interface.output_adapters[name].labels)]
                entry["parameters"] = {f"label_{at}": label for at, label in enumerate(labels)}
            entries.append(entry)
        return entries


def _require_tensors(model: str, interface: Interface) -> None:
    for role, adapters in ("input", interface.input_adapters), ("output", interface.output_adapters):
        for name, adapter in adapters.items():
            if adapter.is_optional or adapter.form != "scores":
                kind = "optional" if adapter.is_optional else f"a {adapter.form}"
                remedies = [ChooseOutputs("serve others")] if role == "output" else []
                fact = f"{role} '{name}' is {kind}, and the Open Inference Protocol carries only tensors"
                raise UnsupportedError(fact, *remedies, place=f"model '{model}'")
