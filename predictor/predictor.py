"""The callable model."""

from os import PathLike
from pathlib import Path
from typing import Any, Self

from ..ops.process.interrupts import importing
from ..proto.base.errors import InputError
from .calls.shared_plans import SharedPlans
from .calls.state import State
from .config import PredictorConfig, make_predictor_config
from .session import Inputs, Session


class Predictor(Session):
    """Runs a model, as one session and as the source of more.

    It may be called from many threads, used after `fork`, and pickled.
    """

    def __init__(self, config: PredictorConfig) -> None:
        if not isinstance(config, PredictorConfig):
            raise InputError(
                f"Predictor takes the result of make_predictor_config, not a {type(config).__name__}. "
                "load(model) does both."
            )
        super().__init__(SharedPlans.of(config))
        self._plans.open_predictors.add(self)

    def session(self) -> Session:
        """A session whose state and memories start afresh. It runs at the same time as any other."""
        return Session(self._plans)

    def export_onnx(self, path: str | PathLike[str], example_inputs: Inputs) -> list[Path]:
        """Write the model as ONNX, for inputs of the examples' dtypes and ranks. Returns the files written."""
        with importing():
            from .export import export_onnx

        current, feeds = self._next_call(example_inputs)
        return export_onnx(self.config, current.variants.weights, feeds, path)

    def shrink(self) -> None:
        """Give back the arenas that no call is using, and keep the plans."""
        self._plans.shrink()

    def close(self) -> None:
        """Give back arenas and, unless another predictor of the config is open, plans. A later call plans again."""
        self._plans.close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __setstate__(self, saved: tuple[PredictorConfig, State]) -> None:
        super().__setstate__(saved)
        self._plans.open_predictors.add(self)


def load(model: Any, predict_net: Any = None, **options: Any) -> Predictor:
    """`Predictor(make_predictor_config(...))`."""
    return Predictor(make_predictor_config(model, predict_net, **options))
