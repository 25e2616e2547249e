"""Looking up one of an operator's arguments. An absent one reads as empty, and of equal names the first counts."""

from .caffe2_pb2 import Argument, OperatorDef


def find_argument(op: OperatorDef, name: str) -> Argument:
    return next((argument for argument in op.arg if argument.name == name), Argument())


def text_argument(op: OperatorDef, name: str) -> str:
    return find_argument(op, name).s.decode(errors="replace")


def texts_argument(op: OperatorDef, name: str) -> list[str]:
    return [value.decode(errors="replace") for value in find_argument(op, name).strings]
