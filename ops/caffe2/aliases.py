"""Alias makes two blobs share storage. Here that becomes ordinary data flow."""

from collections.abc import Iterable

from ...proto import OperatorDef
from .steps import NetStep

_ALIASES = frozenset({"Alias", "AliasWithName"})


def with_shared_writes(steps: Iterable[NetStep]) -> list[NetStep]:
    """After each in-place write, add steps that show the new elements under the storage's other names.

    Any other write gives the blob storage of its own. (Caffe2 reuses the old one if the result happens to fit.)
    """
    storages: dict[str, list[str]] = {}  # the names that share a storage hold the same list
    result = []
    for step in steps:
        result.append(step)
        for name in step.writes:
            sharers = storages.setdefault(name, [name])
            if step.type not in _ALIASES and any(read in sharers for read in step.reads):
                result += [_echo(step, name, other) for other in sharers if other not in step.writes]
            elif name not in step.reads:
                storages.pop(name).remove(name)
                if step.type in _ALIASES and step.reads:
                    storages[name] = storages.setdefault(step.reads[0], [step.reads[0]])
                    storages[name].append(name)
    return result


def _echo(writer: NetStep, source: str, target: str) -> NetStep:
    """Each name keeps its own shape, which an in-place Reshape of the other does not change."""
    return NetStep(OperatorDef(type="ResizeLike"), writer.origin, (source, target), (target,))
