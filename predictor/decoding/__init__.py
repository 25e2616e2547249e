"""Text generation with a language model that has a key-value cache."""

from .decoder import Decoder

__all__ = ["Decoder"]
