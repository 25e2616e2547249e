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
from ...proto.base.errors import InputError
from .. import Predictor, PredictorConfig, make_predictor_config
from ..tools.pictures import PictureFormat
from ..tools.varying import VaryingInputs
from . import options
from .console import plain, stderr
from .inputs import Given, InputFile, read_inputs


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

    @property
    def has_ranges(self) -> bool:
        return any(isinstance(size, range) for shape in self.shapes or () for size in shape.sizes)

    def arrays(self, config: PredictorConfig) -> dict[str, np.ndarray]:
        """The inputs from files, and made-up ones for the rest."""
        if self.has_ranges:
            raise InputError("only bench and warm take a range in --shape; give one size")
        series = self.series(config)
        arrays = next(iter(series))
        if types := [
            f"{name} {TensorType(x.dtype, x.shape)}" for name, x in arrays.items() if name not in series.given
        ]:
            stderr.print(plain(f"Made-up inputs: {', '.join(types)}", "dim"))
        return arrays

    def series(self, config: PredictorConfig) -> VaryingInputs:
        names = config.net.interface.input_names
        given = self.read(config).arrays
        if twice := [shape.name for shape in self.shapes or () if full_name(shape.name, names) in given]:
            raise InputError(f"input {twice[0]!r} has both -i and --shape; give one of them")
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
        command(**made, **given)

    spread = [field for name, own in parameters.items() for field in fields.get(name, {name: own}).values()]
    flat.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in spread])  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return flat
