"""One page that shows a model's graph before and after optimization, its times and its memory."""

from .contents import Report, report

__all__ = ["Report", "report"]
