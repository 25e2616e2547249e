"""Take a call's names and values as ONNX Runtime does, and give results in its forms."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ...ops.ir.sizes import shapes_may_equal
from ...ops.ir.types import STRING
from ...ops.model import Declared, Heading, Interface
from ...proto.base.errors import InputError
from ...proto.base.remedies import Convert
from ...proto.base.wording import listing
from .errors import Fail, InvalidArgument, also, invalid
from .values import content_of


class Ports:
    """A model's inputs and outputs."""

    def __init__(self, interface: Interface, heading: Heading) -> None:
        declared = interface.declared
        self.inputs = {name: declared[name] for name in (*interface.input_names, *heading.overridable)}
        self.outputs = {name: declared[name] for name in heading.outputs}
        self.output_names = heading.outputs
        self.required = [name for name in interface.input_names if "optional(" not in declared[name].containers[:1]]
        self.with_strings = {name for name, y in self.outputs.items() if y.dtype is None or y.dtype == STRING}
        self.scalars = [name for name, x in self.inputs.items() if x.shape == () and not x.containers]
        self.adapted = set(interface.output_adapters)
        self._plain_dtypes = {
            # Unpickled, a dtype is no longer the very one that arrays have.
            name: np.dtype(x.dtype.name)
            for name, x in self.inputs.items()
            if x.dtype is not None and x.dtype.kind in "biuf" and not x.containers
        }

    def feeds(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Arrays of the model's own dtypes, as in most calls, pass at a glance."""
        dtypes = self._plain_dtypes
        for name, x in given.items():
            if type(x) is not np.ndarray or x.dtype is not dtypes.get(name):
                break
        else:
            return given
        feeds = {}
        for name, value in given.items():
            if (x := content_of(value)) is not None:
                self.check_input_name(name)
                feeds[name] = _converted(name, x, self.inputs[name])
        return feeds

    def check_input_name(self, name: str, *theirs: type[Exception]) -> None:
        if name not in self.inputs:
            raise invalid(f"Invalid input name: {name}. The model's inputs are: {listing(self.inputs)}.", *theirs)

    def check_complete(self, given: Collection[str]) -> None:
        if missing := [name for name in self.required if name not in given]:
            raise invalid(f"Required inputs ({missing}) are missing from input feed ({list(given)}).", ValueError, Fail)

    def check_shapes(self, feeds: Mapping[str, Any]) -> None:
        for name, x in feeds.items():
            declared = self.inputs[name]
            if isinstance(x, np.ndarray) and declared.sizes and not shapes_may_equal(x.shape, declared.sizes):
                fault = "Got invalid dimensions" if x.ndim == len(declared.sizes) else "Invalid rank"
                raise invalid(
                    f"{fault} for input: {name}. It is {list(x.shape)}, and the model declares {declared.shape_text}."
                )

    def chosen(self, names: Iterable[str]) -> Sequence[str]:
        if type(names) is str:
            raise invalid(f"output_names must be a list of names, not {names!r}.", TypeError)
        chosen = tuple(names)
        for name in chosen:
            if name not in self.outputs:
                theirs = () if isinstance(name, str) else (TypeError,)
                raise invalid(
                    f"Invalid output name: {name}. The model's outputs are: {listing(self.outputs)}.", *theirs
                )
        return chosen


def _converted(name: str, given: Any, declared: Declared) -> Any:
    """An array must have the model's dtype, and a list is given it."""
    dtype = declared.dtype
    if dtype is None or declared.containers not in ((), ("optional(",)):
        return given
    if not isinstance(given, np.ndarray):
        if not isinstance(given, list):
            raise invalid(
                f"input '{name}' must be a numpy array or a list, not a {type(given).__name__}.", RuntimeError
            )
        try:
            given = np.array(given, dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise invalid(f"the list for input '{name}' cannot be made into {dtype}: {error}", RuntimeError) from None
    if dtype == STRING and given.dtype == STRING:
        # Data frames hold None or NaN for a missing string, and converted encoders look for their spellings.
        texts = [x if isinstance(x, str | bytes) else str(x) for x in given.flat]
        return np.array(texts, STRING).reshape(given.shape)
    if given.dtype != dtype and not (dtype == STRING and given.dtype.kind in "SUT"):
        fact = f"Unexpected input data type for '{name}'. It is {given.dtype}, and the model takes {declared.type_text}"
        remedy = Convert("string" if dtype == STRING else dtype.name)
        raise also(InputError(fact, remedy, blobs=[name]), InvalidArgument)
    return given


def with_text(result: Any) -> Any:
    """With `str` where recaffe gives bytes."""
    if isinstance(result, np.ndarray) and result.dtype == STRING:
        items = result.ravel().tolist()
        texts = {x: x.decode(errors="surrogateescape") for x in set(items)}  # labels repeat
        return np.fromiter(map(texts.__getitem__, items), STRING, len(items)).reshape(result.shape)
    return [*map(with_text, result)] if isinstance(result, list) else result
