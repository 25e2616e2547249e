"""Read a model, run its init nets, and check its predict net and the options."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..ops.model import Declared, Net
from ..ops.process.interrupts import importing
from ..proto.base.collecting import seldom_collected
from ..proto.base.errors import InputError, ModelError, within_memory
from ..proto.base.remedies import PythonAdvice
from ..proto.base.resources import usable_cores
from ..proto.base.wording import listing
from .caching.models import kept_or_read
from .devices.choice import DeviceChoice, checked_device
from .specializing import Variants
from .specializing.declarations import declare_shapes
from .specializing.memories import Remembering, checked_pairs
from .workspace import Workspace, latest_change

PRECISIONS = ("float32", "float16", "bfloat16")


@dataclass(frozen=True, eq=False)
class PredictorConfig:
    """A checked net, its weights and how to run it. Predictors made from one config share its workspace.

    `dataclasses.replace(config, optimization=1)` gives another level without reading the model again.
    """

    net: Net
    workspace: Workspace
    optimization: int = 2
    device: DeviceChoice = "auto"
    threads: int | None = None
    precision: str = "float32"
    disabled_passes: tuple[str, ...] = ()
    _latest: tuple[object, Variants | None] = field(default=(None, None), init=False, repr=False)
    """The change to any workspace that it has last seen, and the graphs as of then."""

    def __post_init__(self) -> None:
        _check_options(self.optimization, self.device, self.threads, self.precision, self.disabled_passes)

    @property
    def metadata(self) -> dict[str, str]:
        """What an ONNX model says about itself: its producer, version and description, and its own keys."""
        return dict(self.net.metadata)

    @property
    def declared(self) -> dict[str, Declared]:
        """The dtype and shape of each input and output for which the model gives them."""
        return dict(self.net.interface.declared)

    @property
    def level(self) -> int:
        """The optimization level in force: a net may ask not to be optimized."""
        return self.optimization if self.net.may_optimize else 0

    @property
    def fusions(self) -> list[str]:
        """The passes that the CPU back end runs while planning."""
        return [name for name in _fusions() if self.level == 2 and name not in self.disabled_passes]

    @property
    def thread_count(self) -> int:
        return usable_cores() if self.threads is None else int(self.threads)

    def variants(self) -> Variants:
        """The graphs for the weights that the workspace holds now, which outlast any one predictor."""
        (seen, variants), change = self._latest, latest_change[0]
        if variants and seen is change:
            return variants
        interface, blobs = self.net.interface, self.workspace.snapshot()
        if missing := [name for name in interface.defaults if name not in blobs]:
            raise ModelError(f"the workspace no longer holds {listing(missing)}, which the model reads.")
        weights = {name: blobs[name] for name in (*interface.defaults, *interface.memories) if name in blobs}
        if variants is None or variants.weights != weights:
            passes = [name for name in self.disabled_passes if name not in _fusions()]
            variants = Variants(self.net, weights, self.level, passes, self.workspace.derived)
        object.__setattr__(self, "_latest", (change, variants))
        return variants

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": (None, None)}


@within_memory()
def make_predictor_config(
    model: Any,
    predict_net: Any = None,
    *,
    parent: Workspace | None = None,
    run_init: bool = True,
    optimization: int = 2,
    device: DeviceChoice = "auto",
    threads: int | None = None,
    outputs: Iterable[str] | None = None,
    extra_outputs: Iterable[str] = (),
    precision: str = "float32",
    disabled_passes: Iterable[str] = (),
    input_shapes: Mapping[str, Sequence[int | str | None] | None] | None = None,
    memories: Mapping[str, str] | None = None,
    release_weights: bool | None = None,
) -> PredictorConfig:
    """Prepare a model for `Predictor`.

    model, predict_net: a whole model, or an init and a predict net: messages, bytes, files, or a folder.
    parent: a workspace whose blobs the model reads; writes never reach it.
    run_init: False if the weights are already in `parent`.
    optimization: 0 runs the net as written, 1 simplifies and folds, 2 also fuses and chooses layouts.
    device: "auto", "cpu", "vulkan", "reference", or an exact list in order of preference.
    threads: by default, the cores that this process may use.
    outputs: replaces the model's outputs; what they do not need is not run.
    extra_outputs: inner blobs to return as well.
    precision: "float16" or "bfloat16" store weights in half the size; sums stay float32.
    disabled_passes: names of optimizer passes to leave out.
    input_shapes: replaces what the model declares. A size that is None, -1 or a name is open, as is a shape of None.
    memories: for some inputs, the output whose value from each call they take in the next.
    release_weights: keep the weights on disk, so that only their packed or uploaded copies take memory. By default
        that is done for a model that is read from files, if the cache folder has room.
    """
    disabled = _names("disabled_passes", disabled_passes)
    _check_options(optimization, device, threads, precision, disabled)
    chosen = None if outputs is None else _names("outputs", outputs)
    extra = _names("extra_outputs", extra_outputs)
    if chosen == () and not extra:
        advice = PythonAdvice("None stands for the model's own outputs.")
        raise InputError("is empty", "Name at least one blob.", advice, option="outputs")

    pairs = checked_pairs(memories)
    also = (*extra, *pairs.values())

    @seldom_collected()
    def read() -> tuple[Net, Workspace]:
        with importing():
            from .loading import read_weights

        workspace = Workspace(parent)
        front_end, initialized = read_weights(model, predict_net, workspace, run_init, release_weights)
        return front_end.predict_net(workspace, initialized, chosen, also), workspace

    arguments = [model] if predict_net is None else [model, predict_net]
    may_keep = parent is None and run_init and (release_weights is None or release_weights)
    net, workspace = kept_or_read(arguments, (chosen, also), read) if may_keep else read()
    if input_shapes is not None:
        declare_shapes(net, input_shapes)
    if pairs:
        net = Remembering(net, pairs, returned=(*(chosen or ()), *extra))
    return PredictorConfig(net, workspace, optimization, checked_device(device), threads, precision, disabled)


def _names(option: str, names: Iterable[str]) -> tuple[str, ...]:
    listed = tuple(names) if isinstance(names, Iterable) and not isinstance(names, str) else (names,)
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"must be a list of names, not {names!r}.", option=option)
    return listed


def _check_options(
    level: int, device: DeviceChoice, threads: int | None, precision: str, disabled: Sequence[str]
) -> None:
    checked_device(device)
    if not isinstance(level, int | np.integer) or level not in (0, 1, 2):
        raise InputError(f"must be 0, 1 or 2, not {level!r}.", option="optimization")
    if threads is not None and not (isinstance(threads, int | np.integer) and 1 <= threads <= 1024):
        advice = PythonAdvice("Pass None for all cores.")
        raise InputError(f"must be a whole number from 1 to 1024, not {threads!r}", advice, option="threads")
    if precision not in PRECISIONS:
        raise InputError(f"must be one of {list(PRECISIONS)}, not {precision!r}.", option="precision")
    if disabled:
        with importing():
            from ..opt import PASS_NAMES

        passes = (*PASS_NAMES, *_fusions())
        if unknown := [name for name in disabled if name not in passes]:
            raise InputError(f"there is no pass named {unknown[0]!r}. The passes are: {', '.join(passes)}.")


def _fusions() -> Collection[str]:
    with importing():
        from ..ops.cpu.nodes.fusion import FUSIONS

    return FUSIONS
