"""Alias makes two blobs share storage. Here that becomes ordinary data flow."""

from collections.abc import Container, Iterable

from ...proto import OperatorDef
from .steps import NetStep

_ALIASES = frozenset({"Alias", "AliasWithName"})

Sharing = tuple[tuple[str, ...], ...]
"""The groups of blobs that share a storage."""


def with_shared_writes(steps: Iterable[NetStep], before: Sharing = ()) -> list[NetStep]:
    """After each in-place write, add steps that show the new elements under the storage's other names.

    Any other write gives the blob storage of its own. (Caffe2 reuses the old one if the result happens to fit.)
    """
    return _followed(steps, before)[0]


def sharing_after(steps: Iterable[NetStep], before: Sharing = ()) -> Sharing:
    return _followed(steps, before)[1]


def without(sharing: Sharing, overwritten: Container[str]) -> Sharing:
    groups = (tuple(name for name in group if name not in overwritten) for group in sharing)
    return tuple(group for group in groups if len(group) > 1)


def _followed(steps: Iterable[NetStep], before: Sharing) -> tuple[list[NetStep], Sharing]:
    storages = {name: group for group in map(list, before) for name in group}  # sharers hold the same list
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
    return result, tuple(sorted({tuple(sorted(group)) for group in storages.values() if len(group) > 1}))


def _echo(writer: NetStep, source: str, target: str) -> NetStep:
    """Each name keeps its own shape, which an in-place Reshape of the other does not change."""
    return NetStep(OperatorDef(type="ResizeLike"), writer.origin, (source, target), (target,))
