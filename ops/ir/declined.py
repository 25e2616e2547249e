"""A refusal, as a value."""

from typing import NamedTuple


class Declined(NamedTuple):
    """Why a back end does not run a node, or why a rule does not rewrite one."""

    reason: str
