"""Match the names that a call uses with the model's own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...ops.model import Interface, full_name
from ...proto.base.errors import InputError
from ...proto.base.remedies import FeedInputs, PythonAdvice, Remedy
from ...proto.base.wording import listing
from .arrays import as_tensor


def named(interface: Interface, inputs: Any) -> Mapping[str, Any]:
    """A list of arrays, or one array, by the names of the model's inputs."""
    arrays: Sequence[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    names = interface.input_names
    if len(arrays) != len(names):
        raise InputError(
            f"the model takes {len(names)} input{'s' * (len(names) != 1)} ({listing(names)}), but the call gives "
            f"{len(arrays)}",
            PythonAdvice("Pass a list with one array for each, or a dict by name."),
        )
    return dict(zip(names, arrays, strict=True))


def given_names(interface: Interface, given: Iterable[str]) -> dict[str, str]:
    """The names that a call uses, by the model's own."""
    known = {*interface.inputs, *interface.input_adapters, *interface.memories, *interface.defaults, *interface.unused}
    names: dict[str, str] = {}
    for name in given:
        full = full_name(name, known)
        if names.setdefault(full, name) != name:
            raise InputError(f"the call feeds '{full}' twice, as '{names[full]}' and as '{name}'.")
    return names


def checked_feeds(interface: Interface, given: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The arrays that the net reads: its inputs in their order, then the overridden defaults."""
    given = {full: given[name] for full, name in given_names(interface, given).items()}
    ordinary = {*interface.inputs, *interface.unused}
    extra = [name for name in given if name not in ordinary]
    if unknown := [str(name) for name in extra if name not in interface.defaults and name not in interface.memories]:
        overrides = f" A call may also override: {listing(interface.defaults)}." if interface.defaults else ""
        raise InputError(
            f"the model has no input named {listing(unknown)}. Its inputs are: "
            f"{listing(interface.input_names)}.{overrides}"
        )
    require_fed(interface, interface.inputs, given)
    return {name: as_tensor(name, given[name]) for name in (*interface.inputs, *sorted(extra))}


def require_fed(interface: Interface, names: Iterable[str], given: Mapping[str, Any]) -> None:
    if missing := [name for name in names if name not in given]:
        may_be_weights = len(missing) > 1 and not interface.declared
        weights = "If these are weights, the init net is missing or belongs to another model."
        remedies: list[Remedy | str] = [FeedInputs(tuple(missing)), *[weights] * may_be_weights]
        raise InputError(f"the call does not feed {listing(missing)}, which the model reads", *remedies, blobs=missing)


class NamedOutputs(dict[str, np.ndarray]):
    """The result of a call, in which "output" also finds "output:0"."""

    def __missing__(self, name: str) -> np.ndarray:
        full = full_name(name, self)
        if full not in self:
            raise KeyError(name)
        return self[full]
