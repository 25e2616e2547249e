"""From a graph to executables for every size: stages, shapes, placement, memory and fences. Nothing here runs them."""

from .course import Course
from .making import make_plan
from .plan import Plan
from .stages import Stage, trace_stage

__all__ = ["Course", "Plan", "Stage", "make_plan", "trace_stage"]
