"""The optimizer: named, pure passes from graph to graph. Importing it does not import networkx."""

from ..ops.constants import ConstantCache
from .levels import PASS_NAMES, optimize
from .passes.widening import widen_float16
from .rewriting.events import Decline, Event, Observer, Rewrite

__all__ = ["PASS_NAMES", "ConstantCache", "Decline", "Event", "Observer", "Rewrite", "optimize", "widen_float16"]
