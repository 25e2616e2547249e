"""The list of subcommands, and how they all end when something is wrong."""

import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from ... import __version__
from ...proto.base.errors import RecaffeError
from . import console, options
from .batch import BatchCommand, batch
from .bench import bench
from .chat import chat
from .compare import compare
from .devices import devices
from .export import export
from .groups import with_groups
from .inspect import inspect
from .pack import pack
from .profile import profile
from .report import report
from .run import run
from .serve import serve
from .terms import worded
from .trace import trace
from .warm import warm

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in run, inspect, report, compare, trace, profile, bench, warm, export, serve:
    app.command(no_args_is_help=True)(with_groups(command))
app.command(no_args_is_help=True, cls=BatchCommand)(with_groups(batch))
app.command(no_args_is_help=True)(chat)
app.command(no_args_is_help=True)(pack)
app.command()(devices)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        console.stdout.print(f"recaffe {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")]


@app.callback()
def _recaffe(extensions: options.Extensions = None, version: Version = False) -> None:
    """A fast inference runtime for Caffe2 and ONNX models."""
    for file in extensions or ():
        from ..extend import load_extension

        load_extension(file)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a subcommand and exit: with 0, with 1 after an error, or with 2 after a mistake in the command line."""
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
