"""Prove from a model's graph that each row of a batch gets the result that it would get alone."""

from .doubt import Doubt
from .prover import Prover, fixed_batch_size

__all__ = ["Doubt", "Prover", "fixed_batch_size"]
