"""Serve models over HTTP in the Open Inference Protocol. It needs the extra `serve`."""

from .app import App, make_app
from .settings import Limits

__all__ = ["App", "Limits", "make_app"]
