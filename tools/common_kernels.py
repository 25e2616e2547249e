"""The variants that come prebuilt: those of the usual float layers, and of the arithmetic on indices and masks.

None may use an instruction that only some CPUs of a family have, which leaves out the integer products.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator
from itertools import permutations, product
from typing import Any, get_type_hints

from recaffe.ops.cpu.jit.library import KernelName
from recaffe.ops.cpu.jit.records import Signature, layout
from recaffe.ops.cpu.kernels import (
    attention,
    byte_movement,
    cache_extension,
    depthwise,
    dots,
    elementwise,
    fourier,
    indexing,
    instance_norm,
    key_cache,
    keys,
    movement,
    normalization,
    packing,
    pipeline,
    pooling,
    quantization,
    random,
    ranges,
    ranking,
    recurrence,
    reduction,
    resize,
    rotary,
    sampling,
    selection,
    suppression,
    trees,
    typed_elementwise,
    typed_reduction,
    winograd,
)
from recaffe.ops.cpu.kernels.epilogue import Output
from recaffe.ops.cpu.kernels.maps import MAPS
from recaffe.ops.cpu.kernels.product import multiply
from recaffe.ops.cpu.kernels.tile import Tile
from recaffe.ops.cpu.nodes import attention as attention_nodes
from recaffe.ops.cpu.nodes import recurrence as recurrence_nodes
from recaffe.ops.cpu.nodes.panels import TILE_COSTS
from recaffe.ops.cpu.nodes.winograd import OUTPUTS, OUTPUTS_IN_LINE
from recaffe.ops.cpu.stages import RUNTIME_KERNELS
from recaffe.ops.defs.epilogue import ACTIVATIONS
from recaffe.ops.defs.recurrence import GATES

PLAIN = "Clip"
"""It also serves for Relu and for none."""
IN_IMAGE_MODELS = PLAIN, "LeakyRelu", "Silu"
IN_TRANSFORMERS = PLAIN, "Gelu", "GeluTanh", "Silu"


def common_kernels() -> list[KernelName]:
    """For the vectors of the CPU that this process compiles for."""
    return list(dict.fromkeys([*RUNTIME_KERNELS, *_products(), *_convolutions(), *_maps(), *_the_rest()]))


def _products() -> Iterator[KernelName]:
    for vectors in TILE_COSTS:
        tile = Tile.of(vectors)
        yield from (_layer(multiply, each, tile=tile, reading="runs") for each in sorted(ACTIVATIONS - {"Relu"}))
        yield from (_layer(multiply, PLAIN, tile=tile, reading=reading) for reading in ("staged", "elements"))
    for vectors, form, activation in product(_wide_tiles(), ("float16", "bfloat16"), IN_TRANSFORMERS):
        yield _layer(multiply, activation, tile=Tile.of(vectors, form), reading="runs")
    for columns, activation in product(range(1, 5), (PLAIN, "Sigmoid", "Tanh")):
        yield _layer(dots.multiply_by_dots, activation, columns=columns)
    yield from _each(packing.pack_panels, form=("float32", "float16", "bfloat16"))
    for kernel in attention.attend, attention.merge_parts:
        yield from _each(kernel, in_place=(False, True), tile=[attention_nodes.TILE])
    for cell, gates in GATES.items():
        no_bytes = recurrence_nodes.NO_BYTES
        yield _variant(recurrence.recur, cell=cell, gates=gates, tile=recurrence_nodes.TILE, byte_panels=no_bytes)


def _convolutions() -> Iterator[KernelName]:
    def by_winograd(down: Any, across: Any, tiles: Iterable[int], activations: Iterable[str]) -> Iterator[KernelName]:
        for vectors, activation in product(tiles, activations):
            yield _layer(winograd.convolve_by_winograd, activation, down=down, across=across, tile=Tile.of(vectors))

    def line(outputs: int, size: int) -> Any:
        return _record(winograd.Line, outputs=outputs, patch=outputs + size - 1)

    for size, choices in OUTPUTS.items():
        for side in (line(outputs, size) for outputs in choices):
            yield from by_winograd(side, side, TILE_COSTS, IN_IMAGE_MODELS if size == 3 else [PLAIN])
    for size, outputs in OUTPUTS_IN_LINE.items():
        activations = [PLAIN, "LeakyRelu", *["Gelu"] * (size == 3)]
        yield from by_winograd(line(1, 1), line(outputs, size), _wide_tiles(), activations)
        yield from by_winograd(line(outputs, size), line(1, 1), _wide_tiles(), [PLAIN])
    for size, stride, activation in product((3, 5, 7), (1, 2), (PLAIN, "Silu", "HardSwish", "Gelu", "PRelu")):
        yield _layer(depthwise.convolve_depthwise, activation, kernel=size, stride=stride, dilation=1)
    for dilation in range(2, 10):
        yield _layer(depthwise.convolve_depthwise, PLAIN, kernel=3, stride=1, dilation=dilation)
    yield from (_layer(instance_norm.normalize_chunks, activation) for activation in IN_IMAGE_MODELS)


def _maps() -> Iterator[KernelName]:
    for op in MAPS:
        yield _variant(elementwise.map_link, op=op, operand_count=_operand_count(op), attr_count=_attr_count(op))
    indices, bits = ("int64", "int32"), ("uint8", "uint32", "uint64")
    arithmetic = "Add", "Sub", "Mul", "Div", "Max", "Min", "Mod"
    comparisons = "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"
    typed = [
        *((op, [dtype] * 3) for op, dtype in product(arithmetic, indices)),
        *((op, [dtype] * 2) for op, dtype in product(("Neg", "Abs"), indices)),
        *((op, [dtype, dtype, "bool"]) for op, dtype in product(comparisons, (*indices, "float32"))),
        *((op, ["bool"] * 3) for op in ("And", "Or", "Xor", "Equal")),
        *((op, ["bool"] * 2) for op in ("Not", "Verify")),
        *(("Cast", pair) for pair in permutations((*indices, "float32", "bool", "uint8"), 2)),
        *(("Cast", pair) for other in ("float16", "float64") for pair in permutations(("float32", other))),
        *(("Cast", [dtype] * 2) for dtype in bits),
        *(("Where", ["bool", *[dtype] * 3]) for dtype in bits),
    ]
    yield from (_variant(typed_elementwise.map_typed, op=op, dtypes=" ".join(dtypes)) for op, dtypes in typed)


def _the_rest() -> Iterator[KernelName]:
    without_variants = [
        *(movement.copy_strided, movement.remap, byte_movement.copy_bytes, elementwise.run_chain),
        *(pipeline.run_pipeline, normalization.softmax, instance_norm.measure_chunks, instance_norm.merge_moments),
        *(rotary.rotate, key_cache.append_to_cache, cache_extension.extend_cache, quantization.quantize_dynamically),
        *(resize.list_taps, resize.blend, fourier.make_tables, fourier.fourier, suppression.list_boxes),
    ]
    yield from map(_variant, without_variants)
    numbers, either = ("float32", "int64", "int32"), (False, True)
    runs = [_record(indexing.Runs, indices=_record(indexing.Indices, is_wide=is_wide)) for is_wide in either]
    sums = [_record(typed_reduction.AxisWalk, op="Add", dtype=dtype) for dtype in numbers]
    yield from _each(indexing.gather, runs=runs)
    yield from _each(indexing.scatter, runs=runs, reduction=["none"], kind=["u"], itemsize=[1])
    yield from _each(reduction.reduce_axis, combiner=reduction.COMBINERS)
    yield from _each(pooling.pool, combiner=("max", "sum"))
    yield from _each(normalization.layer_norm, centered=either)
    yield from _each(normalization.local_response_norm, takes_roots=either)
    yield from _each(random.draw, is_normal=either, is_double=[False])
    yield from _each(ranges.fill_range, dtype=numbers)
    yield from _each(ranking.top_k, dtype=["float32"])
    yield from _each(typed_reduction.reduce_typed, op=("Add", "Mul", "Max", "Min"), dtype=numbers[1:])
    yield from _each(typed_reduction.search_extreme, op=("Max", "Min"), dtype=numbers)
    yield from _each(typed_reduction.accumulate, walk=sums)
    yield from _each(sampling.sample, rank=[2], mode=["linear"], padding=("zeros", "border"))
    yield from _each(suppression.choose_boxes, boxes=[_record(suppression.Boxes, form="corners")])
    yield from _each(keys.find, dtype=numbers[:2])
    for has_targets in either:
        forest = _record(trees.Trees, dtype="float32", key_dtype="uint32", combination="sum", has_targets=has_targets)
        yield _variant(trees.walk_trees, trees=forest)
    for kernel in selection.count_non_zero, selection.non_zero:
        yield from _each(kernel, x=[_record(selection.Flags, itemsize=size) for size in (1, 4, 8)])


def _wide_tiles() -> list[int]:
    return [vectors for vectors in TILE_COSTS if 2 <= vectors <= 4]


def _operand_count(op: str) -> int:
    return 2 if op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "PRelu") else 1


def _attr_count(op: str) -> int:
    return len(inspect.signature(MAPS[op]).parameters) - _operand_count(op)


def _record(record: type, **fixed: Any) -> Any:
    return record(*map(fixed.get, layout(record)[0]))


def _variant(function: Callable[..., int], /, **fixed: Any) -> KernelName:
    return KernelName(function, Signature.given(next(iter(get_type_hints(function).values())), **fixed))


def _each(kernel: Callable[..., int], **choices: Iterable[Any]) -> Iterator[KernelName]:
    for values in product(*choices.values()):
        yield _variant(kernel, **dict(zip(choices, values, strict=True)))


def _layer(function: Callable[..., int], activation: str, /, **fixed: Any) -> KernelName:
    return _variant(function, out=_record(Output, activation=activation, attr_count=_attr_count(activation)), **fixed)
