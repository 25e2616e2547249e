"""Explain a refused call in the model's own terms, and find the change to its inputs that would mend it."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator

import numpy as np

from ...ops.ir.graph import NodeError
from ...ops.model import Net
from ...proto.base.errors import InputError, RecaffeError
from ...proto.base.remedies import AddBatchAxes, Rearrange, Remedy
from ..planning.shapes import with_sizes
from .scrambling import check_not_scrambled
from .specialize import Feeds, Weights, specialize

MAX_SUSPECTS = 8
"""Inputs to try mending. Each try lowers the net again, and a model may have thousands."""

_has_time: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("has_time", default=lambda: True)


@contextlib.contextmanager
def mending_while(has_time: Callable[[], bool]) -> Iterator[None]:
    """Within the block, this thread's errors go without a mending once `has_time` says no."""
    token = _has_time.set(has_time)
    try:
        yield
    finally:
        _has_time.reset(token)


def explained(error: NodeError | InputError, net: Net, weights: Weights, feeds: Feeds) -> RecaffeError:
    """The error of the net as it was written, with its real sizes, rather than that of a fused node."""
    try:
        check_not_scrambled(net, weights, feeds)
    except InputError as scrambled:  # it has its remedy, and a further axis would only hide the fault
        return scrambled
    refusal = refusal_of(net, weights, feeds)
    if refusal is None:  # the shapes fit, so the fault is in the data
        return error.blamed_on(InputError) if isinstance(error, NodeError) else error
    if isinstance(refusal, InputError):
        for mended, remedy in _mended_calls(feeds, refusal):
            if _has_time.get()() and refusal_of(net, weights, mended) is None:
                return refusal.amended(remedy)
    return refusal


def _mended_calls(feeds: Feeds, refusal: InputError) -> Iterator[tuple[Feeds, Remedy]]:
    for name in sorted(feeds, key=lambda name: name not in refusal.blobs)[:MAX_SUSPECTS]:
        for mended, remedy in _mendings(name, feeds[name]):
            yield {**feeds, name: mended}, remedy
    if len(feeds) > 1:
        yield {name: x[None] for name, x in feeds.items()}, AddBatchAxes()


def refusal_of(net: Net, weights: Weights, feeds: Feeds) -> RecaffeError | None:
    try:
        with_sizes(specialize(net, weights, feeds, sized=feeds).graph.nodes, {})
        check_not_scrambled(net, weights, feeds)
    except NodeError as error:
        return error.blamed_on(InputError)
    except RecaffeError as error:
        return error
    return None


def _mendings(name: str, x: np.ndarray) -> Iterator[tuple[np.ndarray, Rearrange]]:
    """The usual mistakes, undone."""
    remedy = functools.partial(Rearrange, name, x.shape)
    if x.ndim == 4:
        for order, given, taken in ((0, 3, 1, 2), "NHWC", "NCHW"), ((0, 2, 3, 1), "NCHW", "NHWC"):
            finding = f"this looks like {given}, and the model takes {taken}"
            yield x.transpose(order), remedy(finding, f"x.transpose{order}", taken)
        if x.shape[1] == 3:
            yield x[:, :1], remedy("the model takes one channel", "x[:, :1]", "grey")
    yield x[None], remedy("add a batch axis", "x[None]", adds_axes=True)
    if x.ndim == 3:
        both = remedy("this looks like NHWC; also add a batch axis", "x.transpose(2, 0, 1)[None]", adds_axes=True)
        yield x.transpose(2, 0, 1)[None], both
        yield x[:, None], remedy("add a channel axis", "x[:, None]", adds_axes=True)
    if x.ndim == 2:
        yield x[None, None], remedy("add a batch axis and a channel axis", "x[None, None]", adds_axes=True)
        yield x.T, remedy("it looks transposed", "x.T")
    if x.ndim > 1 and len(x) == 1:
        yield x[0], remedy("it has one axis too many", "x[0]")
