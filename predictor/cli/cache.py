"""`recaffe cache`."""

import time
from enum import StrEnum
from typing import Annotated

import typer

from ...proto.base.cache import cache_root
from ...proto.base.errors import DeviceError
from ..caching.housekeeping import holdings, size_limit
from .console import plain, stdout
from .tables import print_table, scaled


class Action(StrEnum):
    LIST = "list"
    CLEAR = "clear"


def cache(action: Annotated[Action, typer.Argument(metavar="[list|clear]")] = Action.LIST) -> None:
    """List the models and kernels in the cache, or remove them all. They are made again when they are needed."""
    root = cache_root()
    held = holdings(root) if root else []
    if not (root and held):
        stdout.print(plain(f"The cache in {root} is empty." if root else "There is no home folder, and so no cache."))
        return
    total = scaled(sum(holding.nbytes for holding in held), "B")
    if action is Action.CLEAR:
        for holding in held:
            holding.remove()
        if left := sum(holding.folder.exists() for holding in held):
            raise DeviceError(f"{left} of the {len(held)} entries in {root} are in use or may not be removed.")
        stdout.print(plain(f"Removed {total} from {root}"))
        return
    rows = [
        (
            " + ".join(holding.sources) or holding.folder.parent.name,
            scaled(holding.nbytes, "B"),
            time.strftime("%Y-%m-%d %H:%M", time.localtime(holding.last_use)),
        )
        for holding in reversed(held)
    ]
    print_table(str(root), ["Holds", ">Size", "Last used"], rows)
    stdout.print(f"\n{total} of at most {scaled(size_limit(root), 'B')}")
