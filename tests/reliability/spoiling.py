"""A CPU back end whose kernels are launched wrongly."""

from collections.abc import Callable
from dataclasses import dataclass

from recaffe.ops.cpu.backend import CpuBackend
from recaffe.ops.cpu.launch import Launch
from recaffe.predictor.planning import make_plan


@dataclass(eq=False, kw_only=True)
class SpoiledCpu(CpuBackend):
    record: type
    spoil: Callable[[Launch], Launch]

    def adjusted(self, launches):
        return [self.spoil(x) if isinstance(x.params, self.record) else x for x in launches]


def spoiling(record, spoil):
    """A planner that applies `spoil` to each launch whose parameters are such a `record`."""

    def planner(stage, backends, **options):
        spoiled = [SpoiledCpu(**vars(x), record=record, spoil=spoil) if x.id == "cpu" else x for x in backends]
        return make_plan(stage, spoiled, **options)

    return planner


def with_params(launch, **changes):
    return launch._replace(params=launch.params._replace(**changes))
