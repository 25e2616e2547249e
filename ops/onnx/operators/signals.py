"""Fourier transforms and mel filters. A complex number is a last axis of size two."""

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value
from ...ir.schema import require, require_dtype, require_room
from ...ir.types import FLOAT64, FLOATS, INT64, TensorType
from ..table import operator
from ..tensors import computable, dtype_of
from .common import along, cast, cut, index, known_number, like, scalar, size, unsqueeze, windows_of

MAX_PRODUCT_LENGTH = 512
"""Frames up to this length go through a matrix product, which Vulkan runs too. Longer ones take an FFT."""


@operator("DFT", widens=True)
def dft(
    b: Builder, x: Value, length: Value | None = None, axis: Value | None = None, *, inverse: int, onesided: int
) -> Value:
    chosen = int(known_number(b, axis)) if axis else -2
    if length is None:
        length = size(b, x, chosen)
        if inverse and onesided:
            length = b.fold("Mul", b.fold("Sub", length, index(1)), index(2))
    return b.add("DFT", x, scalar(b, length), axis=chosen, inverse=bool(inverse), onesided=bool(onesided))


@operator("STFT", widens=True)
def stft(
    b: Builder, x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> Value:
    require_rank(x, 2, 3)
    require_dtype(FLOATS, x.type)
    require(window or length, "it needs a window or a frame length")
    x = unsqueeze(b, x, range(x.type.rank, 3))
    length = size(b, window, 0) if window else cast(b, scalar(b, length or step), INT64)
    frames = windows_of(b, x, 1, length, cast(b, scalar(b, step), INT64))
    is_real = length.is_constant and length.array >= 1 and x.type.shape[2] == 1
    if is_real and length.array <= MAX_PRODUCT_LENGTH:
        return _by_product(b, b.add("Squeeze", frames, axes=(3,)), window, int(length.array), bool(onesided))
    if window:
        frames = b.add("Mul", frames, along(b, window, 2, 4))
    y = b.add("DFT", frames, length, axis=2, inverse=False, onesided=bool(onesided))
    if not is_real:
        return y
    return b.add("Add", y, b.add("Mul", cut(b, y, 3, 0, 1), like(y, _tilts(y, int(length.array), b.size(y, 2)))))


def _tilts(x: Value, length: int, bins: int) -> np.ndarray:
    """[bin, part]: the share of each real part to add to a real signal's spectrum. It is far below rounding.

    The first and middle bins have no imaginary part. Where they are negative, torch.angle gives pi, but its exported
    formula asks `imaginary > 0`, and would give -pi. Being a share, this leaves silence at zero.
    """
    return np.outer(2 * np.arange(bins) % length == 0, [0, -(float(np.finfo(x.type.dtype).eps) ** 2)])


def _by_product(b: Builder, frames: Value, window: Value | None, length: int, onesided: bool) -> Value:
    """The spectra of real frames, by a layer whose weights are the waves."""
    bins = length // 2 + 1 if onesided else length
    impulses = np.fft.fft(np.eye(length))[:bins]  # unlike sines of multiples of pi, its zeros are exact
    parts = np.stack([impulses.real, impulses.imag], axis=1)
    parts += parts[:, :1] * _tilts(frames, length, bins)[..., None]
    waves = like(frames, parts.reshape(2 * bins, length))
    waves = b.fold("Mul", waves, window) if window else waves
    return b.add("Reshape", b.add("Dense", frames, waves), index([0, 0, bins, 2]), zero_copies=True)


@operator("MelWeightMatrix")
def mel_weights(b: Builder, *numbers: Value, output_datatype: int) -> Value:
    """[bin, band]: a triangle for each band, with its corners on whole bins."""
    bands, length, rate, lowest, highest = (known_number(b, x) for x in numbers)
    is_whole = all(isinstance(n, int) for n in (bands, length, rate))
    require(is_whole and min(bands, length) >= 0 < rate, "the counts and the sample rate must be positive integers")
    bins = length // 2 + 1
    fits = all(0 <= (length + 1) * hertz / rate < bins for hertz in (lowest, highest))
    require(fits, f"the edges must lie between 0 and half the sample rate, but they are {lowest} and {highest}")
    require_room(TensorType(FLOAT64, (bins, bands)))
    pitches = np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), bands + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(pitches) // rate
    from_peak = np.arange(bins)[:, None] - corners[1:-1]
    widths = np.where(from_peak < 0, corners[:-2], corners[2:]) - corners[1:-1]
    weights = np.maximum(1 - np.abs(from_peak) / np.maximum(np.abs(widths), 1), 0)
    return b.constant(weights.astype(computable(dtype_of(output_datatype))))
