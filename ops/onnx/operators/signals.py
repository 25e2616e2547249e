"""Fourier transforms. A complex number is a last axis of size two."""

import numpy as np

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import require
from ...ir.types import INT64
from ..table import operator
from .common import along, cast, index, known_number, like, scalar, size, unsqueeze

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
    require(window or length, "it needs a window or a frame length")
    x = unsqueeze(b, x, range(x.type.rank, 3))
    length = size(b, window, 0) if window else cast(b, scalar(b, length or step), INT64)
    limit = b.fold("Add", b.fold("Sub", size(b, x, 1), length), index(1))
    starts = b.add("Range", index(0), limit, cast(b, scalar(b, step), INT64))
    frames = b.add("Gather", x, b.add("Add", along(b, starts, 0, 2), count_to(b, length)), axis=1)
    if length.is_constant and 1 <= length.array <= MAX_PRODUCT_LENGTH and x.type.shape[2] == 1:
        return _by_product(b, b.add("Squeeze", frames, axes=(3,)), window, int(length.array), bool(onesided))
    if window:
        frames = b.add("Mul", frames, along(b, window, 2, 4))
    return b.add("DFT", frames, length, axis=2, inverse=False, onesided=bool(onesided))


def _by_product(b: Builder, frames: Value, window: Value | None, length: int, onesided: bool) -> Value:
    """The spectra of real frames, by a layer whose weights are the waves."""
    bins = length // 2 + 1 if onesided else length
    impulses = np.fft.fft(np.eye(length))[:bins]  # unlike sines of multiples of pi, its zeros are exact
    waves = like(frames, np.stack([impulses.real, impulses.imag], axis=1).reshape(2 * bins, length))
    spectra = b.add("Dense", frames, b.fold("Mul", waves, window) if window else waves)
    return b.add("Reshape", spectra, index([0, 0, bins, 2]), zero_copies=True)
