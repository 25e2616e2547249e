"""`recaffe run`: one call of a model."""

import shlex
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from ...ops.adapters import Adapter
from ...ops.model import Declared, Interface
from ...proto.base.destinations import FileKind, check_destination, marked_by
from ...proto.base.errors import InputError
from .. import Predictor
from ..converting.adapting import adapted_outputs
from ..tools.classes import class_scores, read_labels
from .groups import InputOptions, ModelOptions
from .names import folded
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
        predictor = model.predictor()
        interface = predictor.config.net.interface
        outputs = _as_arrays(interface, _call(predictor, inputs))

    ranked = class_scores(outputs, labels, interface.declared) if top else {}
    if destination:
        save_outputs(destination, outputs)
    print_shapes(outputs)
    for name, scores in ranked.items():
        own = interface.output_adapters[name].labels if name in interface.output_adapters else ()
        print_top_classes(name, scores, labels or list(map(str, own)), top)


def _as_arrays(interface: Interface, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A sequence's members are numbered, an empty optional is left out, and a ZipMap's scores stay a matrix."""
    arrays = {}
    for name, result in zip(interface.output_names, adapted_outputs(interface, list(tensors.values())), strict=True):
        adapter = interface.output_adapters.get(name, Adapter("tensor"))
        if result is not None and adapter.form == "sequence":
            arrays.update({f"{name}[{at}]": member for at, member in enumerate(result)})
        elif result is not None:
            arrays.update({x: tensors[x] for x in Adapter(adapter.form).tensors(name)})
    return arrays


def _call(predictor: Predictor, inputs: InputOptions) -> dict[str, np.ndarray]:
    if predictor.input_names and not inputs.inputs:
        interface, first = predictor.config.net.interface, shlex.quote(predictor.input_names[0])
        types = folded((name, interface.declared.get(name, Declared()).text) for name in interface.input_names)
        needed = "\n".join(f"{name} {type_}".strip() for name, type_ in types)
        advice = f"Give each as in -i {first}=FILE. `recaffe trace` runs a model on made-up ones."
        raise InputError(f"the model needs its inputs:\n{needed}", advice)
    given = inputs.read(predictor.config)
    try:
        return predictor.tensors(given.arrays)
    except InputError as error:
        if given.has_pictures:
            raise error.amended("A picture's shape is set by --size, --grey and --nhwc.") from None
        raise
