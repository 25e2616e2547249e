"""`recaffe export`: a model as an ONNX file."""

from pathlib import Path
from typing import Annotated

import typer

from ...proto.base.destinations import check_destination
from .. import load
from . import options
from .console import plain, stdout
from .groups import ExampleOptions

Destination = Annotated[Path, typer.Option("--output", "-o", metavar="OUT.onnx", help="The file to write.")]
LastBlobs = Annotated[
    list[str] | None,
    typer.Option("--outputs", "--blob", metavar="NAMES", help="Export up to these blobs, with commas between them."),
]


def export(
    model: options.Model,
    destination: Destination,
    example: ExampleOptions,
    predict_net: options.PredictNet = None,
    outputs: LastBlobs = None,
) -> None:
    """Convert a model to ONNX. The inputs are examples, of which only the types and shapes matter."""
    from ..export import EXPORT  # it needs the onnx package

    check_destination(destination, EXPORT, example.paths())
    predictor = load(model, predict_net, device="reference", outputs=options.blob_names(outputs))
    for file in predictor.export_onnx(destination, example.arrays(predictor.config)):
        stdout.print(plain(f"Wrote {file}"))
