"""From a net and what a call feeds to a graph, with the guards under which it serves other calls."""

from .diagnosis import explained
from .specialize import Feeds, Guards, Specialized, Weights, specialize
from .variants import Variants

__all__ = ["Feeds", "Guards", "Specialized", "Variants", "Weights", "explained", "specialize"]
