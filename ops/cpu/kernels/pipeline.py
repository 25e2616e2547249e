"""Several kernels take turns row by row, so that what one gives is still in cache when the next reads it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..jit.decorators import helper, kernel
from ..jit.records import Floats, KernelAddress, Longs
from .scheduler import call_kernel
from .slides import Slide


class PipelineStage(NamedTuple):
    kernel: KernelAddress
    params: Longs
    """A list that holds the one record which the kernel takes."""
    tasks_per_row: int


class Band(NamedTuple):
    """Some rows of the result, with ring buffers of their own between the stages."""

    stages: Sequence[PipelineStage]


class Pipeline(NamedTuple):
    bands: Sequence[Band]
    stage_count: int
    has_lead: int
    """Whether a stage comes before the one that slides `down`."""
    down: Slide
    rows: int
    rows_per_band: int


@helper
def run_row(stage: PipelineStage, row: int, scratch: Floats) -> None:
    for task in range(row * stage.tasks_per_row, (row + 1) * stage.tasks_per_row):
        call_kernel(stage.kernel, stage.params, task, scratch)


@kernel
def run_pipeline(p: Pipeline, task: int, scratch: Floats) -> int:
    """Before each row of the sliding stage come the rows of its input that it still lacks."""
    stages, down, ready = p.bands[task].stages, p.down, 0
    for row in range(task * p.rows_per_band, min((task + 1) * p.rows_per_band, p.rows)):
        if p.has_lead:
            image, position = divmod(row, down.count)
            top = position * down.stride - down.head
            stop = image * down.size + min(top + (down.kernel - 1) * down.dilation + 1, down.size)
            for line in range(max(image * down.size + max(top, 0), ready), stop):
                run_row(stages[0], line, scratch)
            ready = max(ready, stop)
        for stage in range(p.has_lead, p.stage_count):
            run_row(stages[stage], row, scratch)
    return 0
