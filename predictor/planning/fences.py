"""Find what each step must wait for, from the bytes that steps read and write."""

from collections.abc import Iterable, Mapping, Sequence

from ...ops.backend import Step
from ...ops.buffers import HOST, Place
from ...ops.ir.graph import Value

ArenaByte = tuple[str, int]
ByteRange = tuple[ArenaByte, ArenaByte]


def set_fences(steps: Sequence[Step], places: Mapping[Value, Place], alignments: Mapping[str, int]) -> None:
    def range_of(place: Place, nbytes: int) -> ByteRange:
        # A device binds memory from an aligned start, and counts all that is bound as touched.
        memory = place.buffer.memory
        slack = 0 if memory == HOST else place.start % alignments[memory]
        return (memory, place.start - slack), (memory, place.start + nbytes)

    def ranges(values: Iterable[Value]) -> list[ByteRange]:
        return [range_of(places[x], places[x].extent(x.type)) for x in values if x in places and x.type.size]

    reads = [ranges(step.node.operands) for step in steps]
    writes = [ranges(step.node.outputs) + [range_of(Place(t), t.nbytes) for t in step.temporaries] for step in steps]

    # The ends of all ranges cut the arenas into cells, each of which is touched as a whole.
    ends = sorted({end for touched in (*reads, *writes) for range_ in touched for end in range_})
    cell = {address: index for index, address in enumerate(ends)}
    last_write, last_touch = [-1] * len(ends), [-1] * len(ends)
    for step, read, written in zip(steps, reads, writes, strict=True):
        read_cells, written_cells = ([slice(cell[a], cell[b]) for a, b in touched] for touched in (read, written))
        step.read_fence = max((max(last_write[cells]) for cells in read_cells), default=-1)
        step.reuse_fence = max((max(last_touch[cells]) for cells in written_cells), default=-1)
        for cells in read_cells:
            last_touch[cells] = [step.index] * (cells.stop - cells.start)
        for cells in written_cells:
            last_touch[cells] = last_write[cells] = [step.index] * (cells.stop - cells.start)
