"""From a net and what a call feeds to a graph, with the guards under which it serves other calls."""

from .specialize import Axis, Feeds, Guards, Specialized, Weights, open_axes, specialize
from .variants import Variants

__all__ = ["Axis", "Feeds", "Guards", "Specialized", "Variants", "Weights", "open_axes", "specialize"]
