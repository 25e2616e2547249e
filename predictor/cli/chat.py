"""`recaffe chat`: talk to a language model."""

import contextlib
import itertools
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from ...proto.base.errors import InputError
from ...proto.base.extras import needing_extra
from ...proto.text import decode_text
from . import console, options
from .progress import compile_progress
from .terms import worded

_SAMPLING = "Sampling"
_UNDECODED = re.compile("[\0\ud800-\udfff]")
_CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
"""All but tabs and line feeds."""

Folder = Annotated[
    Path,
    typer.Argument(metavar="FOLDER", help="As optimum or ONNX Runtime GenAI's builder writes it, or a model in it."),
]
Prompts = Annotated[
    list[str] | None,
    typer.Option("--prompt", "-p", metavar="TEXT", help="Answer this and exit. Repeat it for several turns."),
]
System = Annotated[str | None, typer.Option("--system", metavar="TEXT", help="The system prompt.")]
MaxTokens = Annotated[int, typer.Option("--max-tokens", min=1, metavar="N", help="The longest answer.")]
Temperature = Annotated[
    float, typer.Option("--temperature", metavar="T", help="0 takes the likeliest token.", rich_help_panel=_SAMPLING)
]
TopK = Annotated[
    int | None, typer.Option("--top-k", metavar="K", help="Draw from so many tokens.", rich_help_panel=_SAMPLING)
]
TopP = Annotated[
    float, typer.Option("--top-p", metavar="P", help="Draw from so much probability.", rich_help_panel=_SAMPLING)
]
Seed = Annotated[
    int | None, typer.Option("--seed", metavar="N", help="Draw alike each time.", rich_help_panel=_SAMPLING)
]


def chat(
    folder: Folder,
    prompts: Prompts = None,
    system: System = None,
    max_tokens: MaxTokens = 1024,
    temperature: Temperature = 0.0,
    top_k: TopK = None,
    top_p: TopP = 1.0,
    seed: Seed = None,
    level: options.Level = 2,
    device: options.Device = "auto",
    threads: options.Threads = None,
    precision: options.Precision = "float32",
) -> None:
    """Talk to a language model, in the terminal or with a prompt from --prompt or a pipe."""
    with needing_extra("chat", "chat"):
        from ..decoding.dialogue import Dialogue
    from ..decoding.sampling import Sampler

    Sampler(temperature, top_k, top_p, seed)  # refuses them before the model is loaded
    if not temperature and (top_k or top_p < 1 or seed is not None):
        console.warn("--top-k, --top-p and --seed have no effect without a --temperature above 0")
    if not prompts and not (sys.stdin and sys.stdin.isatty()):
        prompts = [decode_text(sys.stdin.buffer.read() if sys.stdin else b"").rstrip("\n")]
    texts = [_checked(prompt, "the prompt") for prompt in prompts or ()]
    system = system and _checked(system, "the system prompt")
    runtime = {"optimization": level, "device": options.device_choice(device), "threads": threads}
    dialogue = Dialogue(folder, system, precision=precision, **runtime)

    def respond(text: str) -> None:
        _stream(dialogue.answer(text, max_tokens, temperature=temperature, top_k=top_k, top_p=top_p, seed=seed))
        if dialogue.was_cut_short:
            is_full = dialogue.decoder.length == dialogue.decoder.context_length
            console.warn("the context is full" if is_full else f"the answer was cut off at --max-tokens {max_tokens}")

    for text in texts:
        respond(text)
    if not texts:
        _converse(respond)


def _checked(text: str, what: str) -> str:
    if _UNDECODED.search(text):
        cause = "holds a zero byte, so it is not" if "\0" in text else "is not"
        raise InputError(f"{what} {cause} UTF-8 text", "Save it as UTF-8, or as UTF-16 with a byte order mark.")
    if not text.strip():
        raise InputError(f"{what} is empty.")
    return text


def _converse(respond: Callable[[str], None]) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing, a history, and lines of any length)
    console.stderr.print("Ctrl-C stops an answer. At the prompt, it ends the chat.", style="dim")
    while True:
        try:
            text = input("> ")
        except (EOFError, KeyboardInterrupt):
            console.stderr.print()
            return
        except UnicodeError:
            console.error(f"the line is not {sys.stdin.encoding} text.")
            continue
        try:
            if text.strip():
                respond(_checked(text, "the line"))
        except KeyboardInterrupt:
            pass
        except InputError as error:
            console.error(worded(error))


def _stream(pieces: Iterator[str]) -> None:
    with compile_progress():  # its spinner would write over the answer
        first = next(pieces, "")
    try:
        for piece in itertools.chain([first], pieces):
            visible = _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], piece)
            print(
                visible.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding), end="", flush=True
            )
    finally:
        print(flush=True)
