"""From a graph and its input shapes to an executable: shapes, placement, memory and fences. Nothing here runs it."""

from .plan import Plan, make_plan

__all__ = ["Plan", "make_plan"]
