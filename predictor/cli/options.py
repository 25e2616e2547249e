"""The arguments and options that subcommands share."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from ..config import PRECISIONS

_RUNTIME = "Runtime"
_PICTURES = "Pictures"
_AXIS = r"\d+(?:\.\.\d+(?:/\d+)?)?"


class WidthAndHeight(NamedTuple):
    width: int
    height: int


class PerChannel(tuple[float, ...]):
    """A list with commas. typer would read a plain tuple as several words."""


@dataclass(frozen=True)
class Shape:
    name: str
    sizes: tuple[int | range, ...]
    dtype: np.dtype | None


def _parse_shape(text: str) -> Shape:
    name, _, rest = text.rpartition("=")
    dtypes = r"bool|u?int(?:8|16|32|64)|float(?:16|32|64)"
    match = re.fullmatch(rf"\[?((?:{_AXIS}(?:[,xX×] ?{_AXIS})*)?)\]?(?::({dtypes}))?", rest)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a shape such as data=1,3,224,224 or ids=1,128:int64")
    return Shape(name, tuple(map(_parse_axis, re.findall(_AXIS, match[1]))), np.dtype(match[2]) if match[2] else None)


def _parse_axis(text: str) -> int | range:
    if text.isdigit():
        return int(text)
    least, most, stride, *_ = *map(int, re.findall(r"\d+", text)), 1
    if not (least <= most < sys.maxsize and stride):
        raise typer.BadParameter(f"{text!r} is not a range such as 8..128, or 64..640/32 for every 32nd size")
    return range(least, most + 1, stride)


def _parse_size(text: str) -> WidthAndHeight:
    match = re.fullmatch(r"([1-9]\d{0,4})(?:[xX×]([1-9]\d{0,4}))?", text)
    if not match:
        raise typer.BadParameter(f"{text!r} is not a size such as 224 or 640x480")
    return WidthAndHeight(int(match[1]), int(match[2] or match[1]))


def _parse_per_channel(text: str) -> PerChannel:
    try:
        return PerChannel(_parse_number(part) for part in text.split(","))
    except (ValueError, ArithmeticError):
        raise typer.BadParameter(f"{text!r} is not a number or a list such as 128, 1/255 or 104,117,123") from None


def _parse_number(text: str) -> float:
    numerator, slash, denominator = text.partition("/")
    return float(Fraction(numerator) / Fraction(denominator if slash else 1))


def blob_names(lists: Sequence[str] | None) -> list[str] | None:
    """Of an option that takes names with commas, and may be repeated."""
    return [name for names in lists for name in names.split(",")] if lists else None


def device_choice(text: str) -> str | list[str]:
    """One name keeps its usual fallbacks. Names with a comma are an exact list."""
    return [name.strip() for name in text.split(",") if name.strip()] if "," in text else text


Model = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="An ONNX file, a MetaNetDef, a minidb, an init net, or a folder with one model."
    ),
]
PredictNet = Annotated[
    Path | None, typer.Argument(metavar="PREDICT_NET", help="The predict net, if MODEL is an init net.")
]
InputFiles = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=FILE",
        help="A .npy, a .npz or a picture. Repeat for each input. NAME= may be left out if there is only one.",
    ),
]
Shapes = Annotated[
    list[Shape] | None,
    typer.Option(
        "--shape",
        parser=_parse_shape,
        metavar="NAME=SIZES",
        help="Make an input up, as in data=1,3,224,224 or ids=1,128:int64. Without NAME=, it is for every input. "
        "By default, inputs have the shapes that the model declares. bench and warm take ranges too: ids=1,8..128.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print everything as JSON.")]

Level = Annotated[
    int,
    typer.Option(
        "--optimization",
        "-O",
        min=0,
        max=2,
        metavar="LEVEL",
        help="0 runs the net as written, 1 folds and removes, 2 also fuses.",
        rich_help_panel=_RUNTIME,
    ),
]
Device = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="auto, cpu, vulkan, vulkan:N, reference, or a comma-separated list in order of preference.",
        rich_help_panel=_RUNTIME,
    ),
]
Threads = Annotated[
    int | None,
    typer.Option("--threads", min=1, metavar="N", help="By default, one per core.", rich_help_panel=_RUNTIME),
]
Precision = Annotated[
    str, typer.Option("--precision", metavar="TYPE", help=f"One of {', '.join(PRECISIONS)}.", rich_help_panel=_RUNTIME)
]
OutputNames = Annotated[
    list[str] | None,
    typer.Option(
        "--outputs",
        metavar="NAMES",
        help="Blobs to compute in place of the model's own outputs, with commas between them.",
        rich_help_panel=_RUNTIME,
    ),
]
AnyShape = Annotated[
    list[str] | None,
    typer.Option(
        "--any-shape",
        metavar="NAME",
        help="Let this input have another shape than the model declares. May be repeated.",
        rich_help_panel=_RUNTIME,
    ),
]
DisabledPasses = Annotated[
    list[str] | None,
    typer.Option(
        "--disable-pass", metavar="NAME", help="Turn off an optimizer pass. May be repeated.", rich_help_panel=_RUNTIME
    ),
]

PictureSize = Annotated[
    WidthAndHeight | None,
    typer.Option(
        "--size",
        parser=_parse_size,
        metavar="WxH",
        help="Resize, as in 224 or 640x480. By default, to the size that the model declares.",
        rich_help_panel=_PICTURES,
    ),
]
Crop = Annotated[
    bool,
    typer.Option("--crop", help="Reach --size by cutting the edges, not by stretching.", rich_help_panel=_PICTURES),
]
Mean = Annotated[
    PerChannel | None,
    typer.Option(
        "--mean",
        parser=_parse_per_channel,
        metavar="M",
        help="Subtract from the 0 to 255 values: one number, or one per channel as the model sees them.",
        rich_help_panel=_PICTURES,
    ),
]
Scale = Annotated[
    PerChannel | None,
    typer.Option(
        "--scale",
        parser=_parse_per_channel,
        metavar="S",
        help="Then multiply, as in 1/255: one number, or one per channel.",
        rich_help_panel=_PICTURES,
    ),
]
Bgr = Annotated[bool, typer.Option("--bgr", help="Blue first, as in models from Caffe.", rich_help_panel=_PICTURES)]
Grey = Annotated[bool, typer.Option("--grey", "--gray", help="One channel, not three.", rich_help_panel=_PICTURES)]
Nhwc = Annotated[bool, typer.Option("--nhwc", help="Channels last, not NCHW.", rich_help_panel=_PICTURES)]
