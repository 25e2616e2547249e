"""How the front ends and the exporter word what they refuse, so that every format gets the same messages."""

import difflib
from collections.abc import Iterable, Sequence

from ..proto.base.errors import ModelError
from .ir.graph import Origin

_UNLIMITED = 1000
"""A schema that allows more inputs or outputs than this means any number."""


def check_count(count: int, least: int, most: float, what: str) -> None:
    if not least <= count <= most:
        allowed = str(least) if least == most else f"at least {least}" if most > _UNLIMITED else f"{least} to {most}"
        raise ModelError(f"the number of {what} must be {allowed}, but it is {count}")


def describe_uses(operator: str, users: Sequence[Origin], known: Iterable[str] = ()) -> str:
    """A line for a list of refused operators. It suggests the one of `known` that `operator` may be a slip for."""
    count = f"{len(users)} uses, the first is" if len(users) > 1 else "1 use,"
    # A name of quite another length, like Int8Softmax beside Softmax, is another operator and no slip.
    alike = {name.lower(): name for name in known if abs(len(name) - len(operator)) <= 1}
    close = difflib.get_close_matches(operator.lower(), alike, n=1, cutoff=0.88)
    hint = f". Did you mean {alike[close[0]]}?" if close else ""
    return f"{operator}: {count} {users[0]}{hint}"
