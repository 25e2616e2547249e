"""Options that travel together. A subcommand takes a group as one parameter, and typer sees its fields."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...ops.ir.types import TensorType
from ...ops.model import full_name
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import Rearrange
from .. import Predictor, PredictorConfig, make_predictor_config
from ..tools.pictures import PictureFormat
from ..tools.varying import VaryingInputs
from . import options
from .console import stderr, wrapped
from .inputs import Given, InputFile, read_inputs
from .names import folded
from .terms import ReplaceMadeUp


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    level: options.Level = 2
    device: options.Device = "auto"
    threads: options.Threads = None
    precision: options.Precision = "float32"
    outputs: options.OutputNames = None
    any_shape: options.AnyShape = None
    disabled_passes: options.DisabledPasses = None

    def keywords(self) -> dict[str, Any]:
        return {
            "optimization": self.level,
            "device": options.device_choice(self.device),
            "threads": self.threads,
            "precision": self.precision,
            "outputs": options.blob_names(self.outputs),
            "input_shapes": dict.fromkeys(self.any_shape or ()),
            "disabled_passes": self.disabled_passes or [],
        }


@dataclass(frozen=True)
class ModelOptions(RuntimeOptions):
    model: options.Model
    predict_net: options.PredictNet = None

    def config(self) -> PredictorConfig:
        return make_predictor_config(self.model, self.predict_net, **self.keywords())

    def predictor(self) -> Predictor:
        return Predictor(self.config())


@dataclass(frozen=True)
class PictureOptions:
    size: options.PictureSize = None
    crop: options.Crop = False
    mean: options.Mean = None
    scale: options.Scale = None
    bgr: options.Bgr = False
    grey: options.Grey = False
    nhwc: options.Nhwc = False

    def format(self) -> PictureFormat:
        return PictureFormat(**{field.name: getattr(self, field.name) for field in dataclasses.fields(PictureOptions)})


@dataclass(frozen=True)
class InputOptions(PictureOptions):
    inputs: options.InputFiles = None

    def paths(self) -> list[Path]:
        return [InputFile.parse(text).path for text in self.inputs or ()]

    def read(self, config: PredictorConfig) -> Given:
        return read_inputs([InputFile.parse(text) for text in self.inputs or ()], config.net.interface, self.format())


@dataclass(frozen=True)
class ExampleOptions(InputOptions):
    shapes: options.Shapes = None
    _made_up: list[str] = dataclasses.field(default_factory=list, init=False)

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(size, range) for shape in self.shapes or () for size in shape.sizes)

    def arrays(self, config: PredictorConfig) -> dict[str, np.ndarray]:
        """The inputs from files, and made-up ones for the rest."""
        if self.has_ranges:
            raise InputError("only bench and warm take a range in --shape; give one size")
        series = self.series(config)
        arrays = next(iter(series))
        types = [(name, str(TensorType.of(arrays[name]))) for name in self._made_up if name in arrays]
        if types:
            stderr.print(wrapped("Made-up inputs:", [" ".join(pair) for pair in folded(types)]), style="dim")
        return arrays

    def explained(self, error: RecaffeError) -> RecaffeError:
        """If the model refuses inputs that the user has never seen, say where they came from."""
        if not (self._made_up and isinstance(error, InputError) and (error.place or error.blobs)):
            return error
        kept = [x for x in error.remedies if not (isinstance(x, Rearrange) and x.input in self._made_up)]
        advice = ReplaceMadeUp(tuple(sorted(self._made_up, key=lambda name: name not in error.blobs)))
        return InputError(error.fact, *kept, advice, place=error.place, blobs=error.blobs)

    def series(self, config: PredictorConfig) -> VaryingInputs:
        names = config.net.interface.input_names
        given = self.read(config).arrays
        if twice := [shape.name for shape in self.shapes or () if full_name(shape.name, names) in given]:
            raise InputError(f"input {twice[0]!r} has both -i and --shape; give one of them")
        self._made_up[:] = [name for name in config.net.interface.inputs if name not in given]
        shapes = {name: shape for shape in self.shapes or () if not shape.name for name in names}
        shapes |= {shape.name: shape for shape in self.shapes or () if shape.name}
        return VaryingInputs(
            config,
            {name: shape.sizes for name, shape in shapes.items()} | {x: given[x].shape for x in names if x in given},
            {name: shape.dtype for name, shape in shapes.items() if shape.dtype is not None},
            given,
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """`command` with the fields of each dataclass parameter in that parameter's place."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if dataclasses.is_dataclass(parameter.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def flat(**given: Any) -> None:
        made = {name: group(**{field: given.pop(field) for field in fields[name]}) for name, group in groups.items()}
        try:
            command(**made, **given)
        except InputError as error:
            examples = [group for group in made.values() if isinstance(group, ExampleOptions)]
            raise (examples[0].explained(error) if examples else error) from None

    spread = [field for name, own in parameters.items() for field in fields.get(name, {name: own}).values()]
    flat.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return flat
