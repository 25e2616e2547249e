"""The list of subcommands, and how they all end when something is wrong."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from ... import __version__
from ...proto.base.errors import RecaffeError

SUBCOMMANDS = {
    "run": "Run a model once.",
    "inspect": "Describe a model, even one that cannot run.",
    "report": "Write one page with the graph, the times and the memory.",
    "compare": "Run a model two ways, and name the first blob that differs.",
    "trace": "Show each step's shapes and value ranges.",
    "profile": "Time each step.",
    "bench": "Measure latency.",
    "warm": "Fill the cache for a model.",
    "cache": "List or clear the cache.",
    "export": "Convert a model to ONNX.",
    "batch": "Score a data set.",
    "serve": "Answer requests over HTTP.",
    "chat": "Talk to a language model.",
    "pack": "Write a Caffe2 model as one MetaNetDef.",
    "devices": "List the devices that models can run on.",
}
"""Each is the function of that name in the module of that name, which may also have a `Command` class."""


class _Subcommands(TyperGroup):
    """Imports only the one that is called, so that the list of them appears at once."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if (name := args[0]) in SUBCOMMANDS:
            from .groups import with_groups
            from .terms import offered

            module, alone = importlib.import_module(f".{name}", __package__), typer.Typer(add_completion=False)
            register = alone.command(
                cls=getattr(module, "Command", None),
                short_help=SUBCOMMANDS[name],
                no_args_is_help=name not in ("cache", "devices"),
            )
            register(with_groups(getattr(module, name)))
            self.add_command(command := typer.main.get_command(alone), name)
            offered.clear()
            offered.update(option for parameter in command.params for option in parameter.opts)
        return super().resolve_command(ctx, args)


app = typer.Typer(cls=_Subcommands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for subcommand, summary in SUBCOMMANDS.items():
    app.command(subcommand, help=summary)(lambda: None)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"recaffe {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")]
Extensions = Annotated[
    list[Path] | None,
    typer.Option("--extension", metavar="FILE.py", help="Run this first, to register operators, passes or back ends."),
]


@app.callback()
def _recaffe(extensions: Extensions = None, version: Version = False) -> None:
    """A fast inference runtime for Caffe2 and ONNX models."""
    for file in extensions or ():
        from ..extend import load_extension

        load_extension(file)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand and exit: with 0, with 1 after an error, or with 2 after a mistake in the command line."""
    from . import console
    from .terms import worded

    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: console.warn(str(message))
            # On Windows, Typer would take a pattern such as --blob 'conv*' for file names.
            app(arguments, prog_name="recaffe", windows_expand_args=False)
    except (RecaffeError, OSError) as error:
        console.error(worded(error) if isinstance(error, RecaffeError) else str(error))
        sys.exit(1)
    except MemoryError as error:
        console.error(f"out of memory. Try a smaller batch or picture. {error}")
        sys.exit(1)
