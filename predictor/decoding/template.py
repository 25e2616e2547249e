"""A folder's chat template, run in Jinja's sandbox with what transformers gives to templates."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...proto.base.errors import InputError, ModelError
from ...proto.text import decode_text
from .folder import read_settings


class ChatTemplate:
    def __init__(self, source: str, file: Path, named_tokens: Mapping[str, str]) -> None:
        self._place = str(file)
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, _Answer]
        )
        sandbox.filters["tojson"] = _as_json
        given = {"raise_exception": _refuse, "strftime_now": _now, "tools": None, "documents": None, **named_tokens}
        try:
            self._template = sandbox.from_string(source, given)
        except (jinja2.TemplateError, RecursionError, SyntaxError) as error:
            raise ModelError(f"the chat template is not valid: {error}", place=self._place) from None

    def render(self, roles: Sequence[str], texts: Sequence[str]) -> str:
        """The messages, and then the opening of an answer."""
        messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=True)]
        try:
            return self._template.render(messages=messages, add_generation_prompt=True)
        except InputError:
            raise
        except Exception as error:  # it is a program, and may fail in any way
            raise ModelError(f"the chat template failed: {error}", place=self._place) from None


def read_named_tokens(folder: Path) -> dict[str, str]:
    """Such as bos_token and eos_token."""
    settings = read_settings(folder / "special_tokens_map.json") | read_settings(folder / "tokenizer_config.json")
    texts = {name: token.get("content") if isinstance(token, dict) else token for name, token in settings.items()}
    return {name: text for name, text in texts.items() if name.endswith("_token") and isinstance(text, str)}


def read_template(folder: Path, named_tokens: Mapping[str, str]) -> ChatTemplate | None:
    if (file := folder / "chat_template.jinja").is_file():
        return ChatTemplate(decode_text(file.read_bytes()), file, named_tokens)
    source = read_settings(file := folder / "tokenizer_config.json").get("chat_template")
    if isinstance(source, list):
        defaults = [each.get("template") for each in source if isinstance(each, dict) and each.get("name") == "default"]
        source = defaults[0] if defaults else source
    if source and not isinstance(source, str):
        raise ModelError("chat_template is neither a template nor a list with one named default.", place=str(file))
    return ChatTemplate(source, file, named_tokens) if source else None


class _Answer(Extension):
    """{% generation %} marks answers for training, and changes no text."""

    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(reason: object) -> NoReturn:
    raise InputError(f"the model's chat template refuses these messages: {reason}")


def _now(pattern: str) -> str:
    return datetime.now().strftime(pattern)


def _as_json(value: object, ensure_ascii: bool = False, indent: int | None = None, **options: Any) -> str:
    """Jinja's own escapes HTML."""
    layout = {name: options[name] for name in ("separators", "sort_keys") if name in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **layout)
