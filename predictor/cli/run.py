"""`recaffe run`: one call of a model."""

import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ...proto.base.destinations import FileKind, check_destination, marked_by
from ...proto.base.errors import InputError
from .. import Predictor
from .classes import class_scores, read_labels
from .groups import InputOptions, ModelOptions
from .outputs import save_outputs
from .progress import compile_progress
from .results import print_shapes, print_top_classes

_NPZ = FileKind("an .npz file", (".npz",), marked_by(b".npy"))

Destination = Annotated[Path | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs here.")]
Labels = Annotated[Path | None, typer.Option("--labels", metavar="FILE", help="Class names, one a line.")]
Top = Annotated[int, typer.Option("--top", min=0, metavar="K", help="How many of a classifier's classes to show.")]


def run(
    model: ModelOptions,
    inputs: InputOptions,
    destination: Destination = None,
    labels_file: Labels = None,
    top: Top = 5,
) -> None:
    """Run a model once. Print the outputs' shapes and, for a classifier, the top classes."""
    labels = read_labels(labels_file) if labels_file else None
    if destination:
        check_destination(destination, _NPZ, inputs.paths())
    with compile_progress():
        outputs = _call(model.predictor(), inputs)

    ranked = class_scores(outputs, labels) if top else {}
    if destination:
        save_outputs(destination, outputs)
    print_shapes(outputs)
    for name, scores in ranked.items():
        print_top_classes(name, scores, labels, top)


def _call(predictor: Predictor, inputs: InputOptions) -> dict[str, np.ndarray]:
    if predictor.input_names and not inputs.inputs:
        needed = (f"-i {shlex.quote(name)}=FILE" for name in predictor.input_names)
        raise InputError(f"the model needs its inputs: {' '.join(needed)}")
    given = inputs.read(predictor.config)
    try:
        return predictor(given.arrays)
    except InputError as error:
        if given.has_pictures:
            raise error.amended("A picture's shape is set by --size, --grey and --nhwc.") from None
        raise
