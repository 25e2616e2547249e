"""A picture file as a model's input. Pillow is imported only when there is one."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ...ops.model import Declared
from ...proto.base.errors import InputError
from ...proto.base.limits import TENSOR_BYTES
from ...proto.base.remedies import GiveOption

if TYPE_CHECKING:
    from PIL.Image import Image

_CHANNELS = 1, 3


class NoPictureError(InputError):
    """A file is of no kind that Pillow knows."""


@dataclass(frozen=True, kw_only=True)
class PictureFormat:
    """How a model wants its pictures."""

    size: tuple[int | None, int | None] | None = None
    """Width and height. One that is None follows from the picture's proportions."""
    crop: bool = False
    mean: tuple[float, ...] | None = None
    """One number for all channels, or one for each. Likewise `scale`."""
    scale: tuple[float, ...] | None = None
    bgr: bool = False
    grey: bool = False
    nhwc: bool = False

    def __post_init__(self) -> None:
        channels = 1 if self.grey else 3
        for option, numbers in (("mean", self.mean), ("scale", self.scale)):
            if numbers and len(numbers) not in (1, channels):
                fact = f"has {len(numbers)} numbers; give one, or one per channel ({channels})"
                raise InputError(fact, option=option)

    def fitted(self, declared: Declared | None) -> PictureFormat:
        """With what the model declares of its input in place of a size, layout and channels that are not set."""
        wanted, sizes = self, (declared and declared.sizes) or ()
        if len(sizes) == 4 and (sizes[1] in _CHANNELS or sizes[3] in _CHANNELS or sizes[1] is None):
            nhwc = self.nhwc or (sizes[3] in _CHANNELS and sizes[1] not in (3, sizes[3]))
            channels, height, width = (sizes[3], *sizes[1:3]) if nhwc else sizes[1:]
            if channels in (*_CHANNELS, None):
                size = self.size or ((width, height) if width or height else None)
                wanted = replace(self, size=size, nhwc=nhwc, grey=self.grey or channels == 1)
        if wanted.crop and not wanted.size:
            raise InputError("needs a size", GiveOption("size", "too, since the model declares none"), option="crop")
        return wanted

    def require_default(self) -> None:
        """For inputs without a picture, where an option would be ignored and the answer not the one that was meant."""
        if given := [f"--{field.name}" for field in fields(self) if getattr(self, field.name)]:
            raise InputError(f"{', '.join(given)}: only pictures are prepared that way, and no input is a picture")


def read_picture(path: str | Path, wanted: PictureFormat, stream: BinaryIO | None = None) -> np.ndarray:
    """A float32 batch of one picture: `(pixel - mean) * scale`, with pixels from 0 to 255.

    stream: the file's content, if it is open already.
    """
    from PIL import Image, ImageOps

    picture = _open(path, stream)
    if wanted.grey:
        picture = picture.convert("L")
    if size := _size(picture, wanted.fitted(None)):
        bilinear = Image.Resampling.BILINEAR
        picture = ImageOps.fit(picture, size, bilinear) if wanted.crop else picture.resize(size, bilinear)
    pixels = np.atleast_3d(np.asarray(picture, np.float32))
    if wanted.bgr:
        pixels = pixels[..., ::-1]
    pixels = (pixels - np.array(wanted.mean or 0, np.float32)) * np.array(wanted.scale or 1, np.float32)
    return np.ascontiguousarray(pixels if wanted.nhwc else pixels.transpose(2, 0, 1))[np.newaxis]


def _size(picture: Image, wanted: PictureFormat) -> tuple[int, int] | None:
    width, height = wanted.size or (None, None)
    if not (factor := width / picture.width if width else height and height / picture.height):
        return None
    size = width or max(round(picture.width * factor), 1), height or max(round(picture.height * factor), 1)
    if refusal := TENSOR_BYTES.refusal(math.prod(size) * len(picture.getbands()) * 4):
        raise InputError(f"a picture of {size[0]}x{size[1]} takes {refusal}")
    return size


def as_declared(batch: np.ndarray, declared: Declared | None) -> np.ndarray:
    """A picture in integers, if the model takes those and no value changes."""
    if declared is None or declared.dtype is None or declared.dtype.kind not in "iu":
        return batch
    with np.errstate(invalid="ignore"):
        integers = batch.astype(declared.dtype)
    if not np.array_equal(integers, batch):
        raise InputError(f"the model takes {declared.dtype}, which the pixels do not fit", "Check --mean and --scale")
    return integers


def _open(path: str | Path, stream: BinaryIO | None) -> Image:
    """The picture in RGB as a viewer shows it: upright, and on white where it is transparent."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        with Image.open(stream or path) as stored:
            _check_meaning(stored)
            picture = _eight_bit(ImageOps.exif_transpose(stored) or stored, _is_white_zero(stored))
            if picture.has_transparency_data:
                picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
            return picture.convert("RGB")
    except UnidentifiedImageError:
        raise NoPictureError(f"{path} is not a .npy file or a picture in a format that Pillow reads") from None
    except Exception as error:  # Pillow's decoders raise errors of many types for a damaged file
        raise InputError(
            f"the picture cannot be read: {getattr(error, 'strerror', None) or error}", place=str(path)
        ) from None


def _check_meaning(stored: Image) -> None:
    if stored.format == "EPS":  # Pillow would have Ghostscript run it
        raise ValueError("it is a PostScript program. Save it as PNG")
    if stored.mode == "F" or (stored.mode == "I" and stored.format == "TIFF"):
        raise ValueError("its pixels are signed or 32-bit, so it does not say what white is. Save them as .npy")
    # The further frames of a camera's JPEG are previews or depth, and those of a Photoshop file are layers.
    if stored.format not in ("MPO", "PSD") and (count := getattr(stored, "n_frames", 1)) > 1:
        raise ValueError(f"it has {count} frames or pages. Save each as a picture of its own")


def _is_white_zero(stored: Image) -> bool:
    from PIL.ExifTags import Base

    return stored.format == "TIFF" and stored.getexif().get(Base.PhotometricInterpretation) == 0


def _eight_bit(picture: Image, is_white_zero: bool) -> Image:
    """Pillow's own conversion clips 16-bit grey at 255, which turns nearly all of it white."""
    from PIL import Image

    if not picture.mode.startswith("I"):
        return picture
    levels = np.asarray(picture).clip(0, 65535)
    grey = np.rint((65535 - levels if is_white_zero else levels) / 257).astype(np.uint8)
    grey[levels == picture.info.get("transparency", -1)] = 255
    return Image.fromarray(grey)
