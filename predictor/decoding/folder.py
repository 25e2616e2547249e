"""Find a language model's file, and read the settings that exporters write beside it."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from ...proto.base.errors import InputError, ModelError
from ...proto.base.wording import listing

_USUAL_FILES = ("model.onnx", "decoder_model_merged.onnx", "decoder_with_past_model.onnx")
_CONTEXT_KEYS = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx")


class ModelFolder(NamedTuple):
    path: Path
    """Where the settings and the tokenizer lie."""
    model: Path
    context_length: int | None
    stop_tokens: tuple[int, ...]
    head_features: int | None
    """For a model that leaves the last axis of its cache open."""


def read_folder(folder_or_file: str | os.PathLike[str]) -> ModelFolder:
    if not isinstance(folder_or_file, str | os.PathLike):
        raise InputError(f"Decoder takes the path of a folder or a file, not a {type(folder_or_file).__name__}.")
    given = Path(folder_or_file)
    if not os.path.exists(given):  # noqa: PTH110 (it answers for any path)
        raise ModelError(f"there is no folder or file {given}", "A model must be on disk: recaffe downloads nothing.")
    folder = given if given.is_dir() else given.parent
    if folder.absolute().name == "onnx" and not any(folder.glob("*config.json")):
        folder = folder.absolute().parent
    genai = _section(read_settings(folder / "genai_config.json"), "model")
    config, generation = (read_settings(folder / name) for name in ("config.json", "generation_config.json"))
    decoder, sources = _section(genai, "decoder"), (genai, generation, _section(config, "text_config"), config)
    lengths = [n for source in sources for key in _CONTEXT_KEYS for n in _numbers(source.get(key)) if n]
    return ModelFolder(
        path=folder,
        model=_model_in(given, decoder.get("filename")) if given.is_dir() else given,
        context_length=next(iter(lengths), None),
        stop_tokens=tuple(dict.fromkeys(n for source in sources for n in _numbers(source.get("eos_token_id")))),
        head_features=next(filter(None, _numbers([decoder.get("head_size"), config.get("head_dim")])), None),
    )


def read_settings(file: Path) -> dict[str, Any]:
    """Nothing, if the file is missing."""
    try:
        settings = json.loads(file.read_bytes())  # given bytes, it heeds a byte-order mark
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, RecursionError) as error:
        raise ModelError(f"it cannot be read as JSON: {error}", place=str(file)) from None
    if not isinstance(settings, dict):
        raise ModelError(f"it must hold a JSON object, not a {type(settings).__name__}.", place=str(file))
    return settings


def _section(settings: dict[str, Any], key: str) -> dict[str, Any]:
    return section if isinstance(section := settings.get(key), dict) else {}


def _numbers(setting: object) -> list[int]:
    return [n for n in (setting if isinstance(setting, list) else [setting]) if type(n) is int and n >= 0]


def _model_in(folder: Path, stated: object) -> Path:
    files = sorted([*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")], key=lambda file: (len(file.parts), file))
    for name in (stated, *_USUAL_FILES):
        for file in files:
            if file.name == name:
                return file
    if len(files) > 1:
        names = listing(str(file.relative_to(folder)) for file in files)
        raise ModelError(f"{folder} holds several models: {names}", "Give the path of one.")
    if not files:
        raise ModelError(
            f"{folder} holds no .onnx file", "Export the model with optimum or with ONNX Runtime GenAI's builder."
        )
    return files[0]
