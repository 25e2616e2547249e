"""`recaffe serve`: answer requests over HTTP."""

import dataclasses
import logging
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...proto.base.errors import InputError
from ...proto.base.extras import needing_extra
from ...proto.text import decode_text
from ..tools.classes import read_labels
from . import console
from .groups import ExampleOptions, RuntimeOptions

if TYPE_CHECKING:
    from ..predictor import Predictor

TOKEN_VARIABLE = "RECAFFE_TOKEN"
_ACCESS = "Access"


def _parse_bytes(text: str) -> int:
    match = re.fullmatch(r"(\d{1,18}) ?(?:([KMG])(?:I?B)?)?", text.upper())
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 1000000, 64M or 2G")
    return int(match[1]) << 10 * " KMG".index(match[2] or " ")


def _limit(metavar: str, words: str) -> Any:
    parser = _parse_bytes if metavar == "BYTES" else None
    return typer.Option(metavar=metavar, parser=parser, help=words, rich_help_panel="Limits")


Models = Annotated[
    list[str],
    typer.Argument(
        metavar="NAME=MODEL...",
        help="A file or folder for each model, or NAME=INIT_NET,PREDICT_NET. Without NAME=, it has the file's name.",
    ),
]
Port = Annotated[int, typer.Option("--port", min=0, max=65535, metavar="N", help="0 takes any that is free.")]
Host = Annotated[
    str,
    typer.Option(
        "--host", metavar="ADDRESS", help="Any but a loopback address needs a token.", rich_help_panel=_ACCESS
    ),
]
TokenFile = Annotated[
    Path | None,
    typer.Option(
        "--token-file",
        metavar="FILE",
        help=f"Holds the bearer token that requests need. The variable {TOKEN_VARIABLE} may hold it instead.",
        rich_help_panel=_ACCESS,
    ),
]
NoToken = Annotated[
    bool, typer.Option("--no-token", help="Let in anyone who can reach the address.", rich_help_panel=_ACCESS)
]
AllowedHosts = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="NAME",
        help="A name besides localhost by which a server without a token is asked, as through a proxy.",
        rich_help_panel=_ACCESS,
    ),
]
Memories = Annotated[
    list[str] | None,
    typer.Option(
        "--memory", metavar="INPUT=OUTPUT", help="In a sequence, this input takes that output of the request before."
    ),
]
Labels = Annotated[
    list[str] | None, typer.Option("--labels", metavar="FILE", help="Class names, for requests that ask for classes.")
]


@dataclass(frozen=True)
class LimitOptions:
    max_body: Annotated[int | None, _limit("BYTES", "Of a request. By default 64M, or 1/64 of the memory.")] = None
    max_memory: Annotated[int | None, _limit("BYTES", "Of a call. By default 2G, or 1/8 of the memory.")] = None
    max_queue: Annotated[int | None, _limit("N", "Requests under way for one model. By default 256.")] = None
    max_batch: Annotated[int | None, _limit("N", "Requests that share a call. By default 32.")] = None
    max_sequences: Annotated[int | None, _limit("N", "Open sequences of one model. By default 1,000.")] = None
    max_state: Annotated[int | None, _limit("BYTES", "Of one model's sequences. By default 1/4 of the memory.")] = None
    timeout: Annotated[float | None, _limit("SECONDS", "For a request. By default 60.")] = None
    sequence_timeout: Annotated[float | None, _limit("SECONDS", "For an idle sequence. By default 300.")] = None
    shrink_after: Annotated[float | None, _limit("SECONDS", "For idle arenas. By default 30.")] = None


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        (console.error if record.levelno >= logging.ERROR else console.warn)(self.format(record))


def serve(
    models: Models,
    runtime: RuntimeOptions,
    example: ExampleOptions,
    limits: LimitOptions,
    port: Port = 8000,
    host: Host = "127.0.0.1",
    token_file: TokenFile = None,
    no_token: NoToken = False,
    allowed_hosts: AllowedHosts = None,
    memories: Memories = None,
    labels: Labels = None,
) -> None:
    """Serve models over HTTP, in the Open Inference Protocol (KServe v2). -i and --shape give inputs to warm up on.

    An option holds for all models. Where it names blobs or files, NAME: before its value ties it to one.
    """
    with needing_extra("serve", "serving"):
        from ..serving import Limits, make_app, server
    files, token = _files_by_name(models), _token(token_file, no_token)
    chosen = Limits(**{name: value for name, value in dataclasses.asdict(limits).items() if value is not None})
    with server.bound_socket(host, port, may_be_public=no_token or token is not None) as bound:
        predictors, examples, class_names = {}, {}, {}
        for name, paths in files.items():
            own = _Own(name, files)
            predictors[name] = predictor = _load(paths, runtime, own, own.values(memories))
            shapes = [replace(x, name=blob) for x in example.shapes or () for blob in own.values([x.name])]
            if (inputs := own.values(example.inputs)) or shapes:
                examples[name] = replace(example, inputs=inputs, shapes=shapes).arrays(predictor.config)
            for file in own.values(labels):
                class_names[name] = read_labels(Path(file))
        hosts = ["*"] if no_token else allowed_hosts or []
        app = make_app(
            predictors, examples=examples, labels=class_names, limits=chosen, token=token, allowed_hosts=hosts
        )

        address, port = bound.getsockname()[:2]
        url = f"http://{f'[{address}]' if ':' in address else address}:{port}"
        logging.getLogger().addHandler(_Warnings())
        server.run(
            app,
            bound,
            on_listening=lambda: console.stdout.print(f"Listening on {url}"),
            on_ready=lambda: console.stdout.print(console.plain(f"Ready: {', '.join(files)}")),
        )


@dataclass(frozen=True)
class _Own:
    """Picks an option's values for one of the models."""

    name: str
    names: Collection[str]

    def values(self, given: Sequence[str] | None) -> list[str]:
        values = []
        for value in given or ():
            owner, colon, rest = value.partition(":")
            if not colon or owner not in self.names:
                values.append(value)
            elif owner == self.name:
                values.append(rest)
        return values


def _load(paths: Sequence[str], runtime: RuntimeOptions, own: _Own, memories: Sequence[str]) -> "Predictor":
    from ..predictor import load

    if wrong := [pair for pair in memories if "=" not in pair]:
        raise InputError(f"--memory {wrong[0]}: write INPUT=OUTPUT")
    runtime = replace(runtime, outputs=own.values(runtime.outputs), any_shape=own.values(runtime.any_shape))
    try:
        return load(*paths, **runtime.keywords(), memories=dict(pair.split("=", 1) for pair in memories) or None)
    except InputError as error:
        raise error.amended(within=[f"model '{own.name}'"] * (len(own.names) > 1)) from None


def _files_by_name(models: Sequence[str]) -> dict[str, list[str]]:
    """A path may have "=" or "," in it. os.path does not raise on a name that is too long or a user who is unknown."""
    files: dict[str, list[str]] = {}
    for text in models:
        name, equals, path = text.partition("=")
        if not equals or os.path.exists(text):  # noqa: PTH110
            first = Path(os.path.abspath(text.partition(",")[0]))  # noqa: PTH100 (a link keeps its own name)
            name, path = re.sub(r"[^\w.-]", "_", first.stem), text
        if name in files:
            raise InputError(f"two models are named {name!r}", "Give each its own name, as NAME=MODEL.")
        if not path:
            raise InputError(f"{text!r} names no file; write NAME=MODEL")
        paths = [path] if os.path.exists(os.path.expanduser(path)) else path.split(",", 1)  # noqa: PTH110, PTH111
        files[name] = list(map(os.path.expanduser, paths))
    return files


def _token(file: Path | None, no_token: bool) -> str | None:
    """Never from the command line, which other users can read."""
    token = decode_text(file.read_bytes()) if file else os.environ.get(TOKEN_VARIABLE)
    if token is not None and (no_token or not token.strip()):
        fault = "holds a token, but --no-token says that there is none" if token.strip() else "is empty"
        raise InputError(f"{file or TOKEN_VARIABLE} {fault}")
    return token and token.strip()
