"""How many channels make a block in a model of the domain com.microsoft.nchwc.

ONNX Runtime takes 8 or 16, by the CPU that saves the file, and does not write which. The wrong one would shuffle every
filter, so a file runs only if its padding or its metadata tells.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper

from ...proto.base.errors import ModelError
from .functions import all_nodes
from .tensors import decode

DOMAIN = "com.microsoft.nchwc"
KEY = "nchwc_block_size"
UNTOLD = "in blocks of a size that the file does not tell"
TELL_IT = (
    "ONNX Runtime saved this file for one kind of CPU. Use the original model, or one saved at ORT_ENABLE_EXTENDED. "
    f'Or set "{KEY}" in its metadata_props: to "16" if that CPU had AVX-512, and to "8" for any other x86.'
)
_NARROW, _WIDE = 8, 16


def note_block_size(graph: GraphProto, metadata: Mapping[str, str], file: Path | None) -> None:
    """Gives each node of the domain the attribute `block`, if that can be known."""
    blocked = [node for node in all_nodes(graph.node) if node.domain == DOMAIN]
    if not blocked:
        return
    told = metadata.get(KEY)
    if told not in (None, str(_NARROW), str(_WIDE)):
        raise ModelError(f"{KEY} in its metadata must be {_NARROW} or {_WIDE}, but it is {told!r}")
    if block := int(told) if told else next(_proofs(graph, file), None):
        for node in blocked:
            node.attribute.append(helper.make_attribute("block", block))


def without_block_size(attributes: Mapping[str, Any]) -> str | None:
    return None if attributes.get("block") in (_NARROW, _WIDE) else UNTOLD


def _proofs(graph: GraphProto, file: Path | None) -> Iterator[int]:
    """The surest first."""
    nodes = list(all_nodes(graph.node))
    graphs = [graph, *(attribute.g for node in nodes for attribute in node.attribute)]
    weights = {x.name: x for each in graphs for x in each.initializer}
    in_blocks = {y for node in nodes if node.domain == DOMAIN and node.op_type != "ReorderOutput" for y in node.output}
    convs = [node for node in nodes if (node.domain, node.op_type) == (DOMAIN, "Conv")]

    def weight(node: NodeProto) -> TensorProto:
        return weights.get("".join(node.input[1:2]), TensorProto())

    filters = [(node.input[0], w) for node in convs if len((w := weight(node)).dims) == 4 and min(w.dims) > 0]
    for x, w in filters:
        outputs, inputs = w.dims[:2]
        if outputs % _WIDE or (inputs % _WIDE == _NARROW and (inputs > _WIDE or x in in_blocks)):
            yield _NARROW
        elif _NARROW < inputs < _WIDE:  # only fewer than a block are left without padding
            yield _WIDE
    for node in nodes:  # to broadcast, it splits off the block as a fifth axis
        if node.op_type == "Reshape" and in_blocks.intersection(node.input[:1]) and weight(node).dims == [5]:
            yield from {_NARROW, _WIDE}.intersection(decode(weight(node), file)[-1:].tolist())
    for _, w in filters:
        last = decode(w, file)[-_WIDE:]
        if len(fitting := [block for block in (_NARROW, _WIDE) if _ends_in_padding(last, block)]) == 1:
            yield from fitting
    if not convs:  # pooling gives the same with either
        yield _NARROW


def _ends_in_padding(filters: np.ndarray, block: int) -> bool:
    """Whether, read in such blocks, the last filters are all zeros and the others have none but for padded inputs."""
    is_set = (filters != 0).reshape(_WIDE // block, -1, block).transpose(0, 2, 1).reshape(_WIDE, -1)
    is_set = is_set[:, is_set.any(axis=0)]
    count = is_set.all(axis=1).sum()
    return bool(_WIDE - block < count < _WIDE and not is_set[count:].any())
