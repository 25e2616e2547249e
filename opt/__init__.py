"""The optimizer: named, pure passes from graph to graph. Importing it does not import networkx."""

from ..ops.constants import ConstantCache
from .events import Decline, Event, Observer, Rewrite
from .levels import PASS_NAMES, optimize
from .widening import widen_float16

__all__ = ["PASS_NAMES", "ConstantCache", "Decline", "Event", "Observer", "Rewrite", "optimize", "widen_float16"]
