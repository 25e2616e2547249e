"""A common face for the ops that have weights, a bias and an epilogue."""

from typing import Any, NamedTuple

from ...ops.defs.epilogue import RESIDUAL, channel_axis
from ...ops.ir.graph import Node, Value
from ..rewriting.draft import Draft


class Layer(NamedTuple):
    """A node of one of `EPILOGUE_OPS`, with its inputs by name."""

    node: Node
    x: Value
    weights: Value
    bias: Value | None
    residual: Value | None

    @classmethod
    def of(cls, node: Node) -> "Layer":
        return cls(node, node.operands[0], node.operands[1], node.input(2), node.input(RESIDUAL))

    @property
    def axis(self) -> int:
        """Where the channels are, in the input and in the output."""
        return channel_axis(self.x.type.rank, self.node.attrs.get("channels_last", True))

    @property
    def group(self) -> int:
        return self.node.attrs.get("group", 1)

    @property
    def output_channels(self) -> int | None:
        if self.node.op not in ("ConvTranspose", "QuantizedConvTranspose"):
            return self.weights.type.shape[0]
        per_group = self.weights.type.shape[1]
        return None if per_group is None else per_group * self.group

    @property
    def has_activation(self) -> bool:
        return self.node.attrs["activation"] is not None

    @property
    def has_epilogue(self) -> bool:
        return self.residual is not None or self.has_activation

    def build(self, draft: Draft, **attrs: Any) -> Value:
        """The output of a new node with these inputs."""
        inputs = [self.x, self.weights, self.bias, self.residual, *self.node.inputs[RESIDUAL + 1 :]]
        while inputs[-1] is None:
            inputs.pop()
        return draft.rebuild(self.node, *inputs, **attrs).output
