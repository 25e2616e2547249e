"""numpy's linear algebra, one call at a time, because OpenBLAS hangs for ever if the process forks during one.

Little is lost by taking turns, since a large product uses every core.
"""

import numpy as np

from .locks import BLAS


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    with BLAS:
        return a @ b


def determinant(x: np.ndarray) -> np.ndarray:
    with BLAS:
        return np.linalg.det(x)


def inverse(x: np.ndarray) -> np.ndarray:
    """Of each matrix. That of a singular one is all NaN."""
    with BLAS:
        is_regular = np.isfinite(np.linalg.slogdet(x).logabsdet)[..., None, None]
        return np.where(is_regular, np.linalg.inv(np.where(is_regular, x, np.eye(x.shape[-1]))), np.nan)
