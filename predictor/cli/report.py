"""`recaffe report`: a model as one web page."""

from pathlib import Path
from typing import Annotated

import typer

from ...proto.base.destinations import FileKind, check_destination, marked_by
from .. import tools
from . import options
from .console import plain, stderr
from .groups import ExampleOptions, ModelOptions
from .outputs import save_text
from .progress import compile_progress
from .tables import print_json

_PAGE = FileKind("a recaffe report", (".html", ".htm"), marked_by(b"<title>recaffe report</title>"))
_GRAPH = FileKind("a model's graph", (".dot", ".gv"), marked_by(b"digraph model {"))

Page = Annotated[
    Path | None,
    typer.Option(
        "--output", "-o", metavar="PAGE.html", help="By default report.html, unless --dot or --json is given."
    ),
]
Dot = Annotated[Path | None, typer.Option("--dot", metavar="GRAPH.dot", help="Write the optimized graph for Graphviz.")]


def report(
    model: ModelOptions, example: ExampleOptions, page: Page = None, dot: Dot = None, as_json: options.Json = False
) -> None:
    """Write one page with the graph before and after optimization, devices, times and the layout of memory."""
    if not (page or dot or as_json):
        page = Path("report.html")
    for path, kind in (page, _PAGE), (dot, _GRAPH):
        if path:
            check_destination(path, kind)
    with compile_progress():
        predictor = model.predictor()
        title = "/".join(model.model.absolute().parts[-1 if model.model.is_dir() else -2 :])
        result = tools.report(predictor, example.arrays(predictor.config), title=title)
    for path, render in (dot, result.dot), (page, result.html):
        if path:
            save_text(path, render())
            stderr.print(plain(f"Wrote {path}"))
    if as_json:
        print_json(result)
