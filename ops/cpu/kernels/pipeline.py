"""Several kernels take turns row by row, so that what one gives is still in cache when the next reads it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import kernel
from ..jit.records import Floats, KernelAddress, Longs
from .scheduler import call_kernel


class PipelineStage(NamedTuple):
    kernel: KernelAddress
    params: Longs
    """A list that holds the one record which the kernel takes."""


class Turn(NamedTuple):
    stage: int
    task: int


class Band(NamedTuple):
    """Some rows of the result, with ring buffers of their own between the stages."""

    stages: Sequence[PipelineStage]
    turns: Sequence[Turn]
    turn_count: int


class Pipeline(NamedTuple):
    bands: Sequence[Band]


@kernel
def run_pipeline(p: Pipeline, task: int, scratch: Floats) -> int:
    band = p.bands[task]
    for index in range(band.turn_count):
        stage = band.stages[band.turns[index].stage]
        call_kernel(stage.kernel, stage.params, band.turns[index].task, scratch)
    return 0
