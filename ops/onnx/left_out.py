"""The operators that are refused on purpose, and what to do instead."""

from collections.abc import Iterable

from .nchwc import TELL_IT, UNTOLD

_SEARCHES = {f"com.microsoft.{name}" for name in ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")}
_TRAINING_DOMAINS = ("ai.onnx.preview.training.", "ai.onnx.training.")

NO_SEARCH = (
    "Operators that run a whole search are left out on purpose. Export the decoder by itself, and step it with "
    "recaffe.predictor.decoding.Decoder or with `memories`."
)
NO_TRAINING = "Training is left out on purpose. Export the model for inference, as after model.eval() in PyTorch."


def _is_for_training(name: str) -> bool:
    is_vendors = name.startswith("com.microsoft.") and name.endswith(("Grad", "Optimizer"))
    return is_vendors or name.startswith(_TRAINING_DOMAINS)


def remedies_for(operators: Iterable[str]) -> list[str]:
    names = set(operators)
    applies = {
        NO_SEARCH: bool(names & _SEARCHES),
        NO_TRAINING: any(map(_is_for_training, names)),
        TELL_IT: any(name.endswith(UNTOLD) for name in names),
    }
    return list(filter(applies.get, applies))
