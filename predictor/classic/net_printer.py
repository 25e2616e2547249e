"""caffe2.python.net_printer: a net as the Python that would build it."""

from typing import Any

from ...proto import Argument, OperatorDef
from ._workspace import net_def


def to_string(obj: Any) -> str:
    net = net_def(obj)
    lines = [f"{net.name} = core.Net({net.name!r})", *(f"{net.name}.{_call(op)}" for op in net.op)]
    return "\n".join(lines)


def _call(op: OperatorDef) -> str:
    arguments = [f"{argument.name}={_value(argument)!r}" for argument in op.arg]
    return f"{op.type}({', '.join([repr(list(op.input)), repr(list(op.output)), *arguments])})"


def _value(argument: Argument) -> Any:
    if argument.HasField("n"):
        return to_string(argument.n)
    values = [value for field, value in argument.ListFields() if field.name != "name"]
    if not values:
        return []
    return values[0] if isinstance(values[0], int | float | bytes) else list(values[0])
