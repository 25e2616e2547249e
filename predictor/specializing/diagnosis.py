"""Explain a refused call in the model's own terms, and find the change to its inputs that would mend it."""

from collections.abc import Iterator

import numpy as np

from ...ops.ir.graph import NodeError
from ...ops.model import Net
from ...proto.base.errors import InputError, RecaffeError
from ..planning.shapes import with_sizes
from .scrambling import check_not_scrambled
from .specialize import Feeds, Weights, specialize

MAX_SUSPECTS = 8
"""Inputs to try mending. Each try lowers the net again, and a model may have thousands."""


def explained(error: NodeError | InputError, net: Net, weights: Weights, feeds: Feeds) -> RecaffeError:
    """The error of the net as it was written, with its real sizes, rather than that of a fused node."""
    try:
        check_not_scrambled(net, weights, feeds)
    except InputError as scrambled:  # it has its remedy, and a further axis would only hide the fault
        return scrambled
    refusal = _refusal(net, weights, feeds)
    if refusal is None:  # the shapes fit, so the fault is in the data
        return InputError(str(error))
    if isinstance(refusal, InputError):
        named_first = sorted(feeds.items(), key=lambda feed: f"'{feed[0]}'" not in str(refusal))
        for name, array in named_first[:MAX_SUSPECTS]:
            for mended, hint in _mendings(array):
                if _refusal(net, weights, {**feeds, name: mended}) is None:
                    return InputError(f"{refusal}.\n  Input '{name}' has shape {list(array.shape)}: {hint}.")
        if len(feeds) > 1 and _refusal(net, weights, {name: x[None] for name, x in feeds.items()}) is None:
            return InputError(
                f"{refusal}.\n  The inputs look like one example: add a batch axis to each, as in x[None]."
            )
    return refusal


def _refusal(net: Net, weights: Weights, feeds: Feeds) -> RecaffeError | None:
    try:
        with_sizes(specialize(net, weights, feeds, sized=feeds).graph.nodes, 0, {})
        check_not_scrambled(net, weights, feeds)
    except NodeError as error:
        return InputError(str(error))
    except RecaffeError as error:
        return error
    return None


def _mendings(x: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """The usual mistakes, undone."""
    if x.ndim == 4:
        yield x.transpose(0, 3, 1, 2), "this looks like NHWC, and the model takes NCHW. Pass x.transpose(0, 3, 1, 2)"
        yield x.transpose(0, 2, 3, 1), "this looks like NCHW, and the model takes NHWC. Pass x.transpose(0, 2, 3, 1)"
        if x.shape[1] == 3:
            yield x[:, :1], "the model takes one channel. Pass a grey picture (--grey on the command line)"
    yield x[None], "add a batch axis, as in x[None]"
    if x.ndim == 3:
        yield x.transpose(2, 0, 1)[None], "this looks like NHWC; also add a batch axis: x.transpose(2, 0, 1)[None]"
        yield x[:, None], "add a channel axis, as in x[:, None]"
    if x.ndim == 2:
        yield x[None, None], "add a batch axis and a channel axis, as in x[None, None]"
        yield x.T, "it looks transposed. Pass x.T"
    if x.ndim > 1 and len(x) == 1:
        yield x[0], "it has one axis too many. Pass x[0]"
