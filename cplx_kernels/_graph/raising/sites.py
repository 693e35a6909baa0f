"""One product of the graph, and the call of ours that is to replace a group of nodes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from cplx_kernels._graph.nodes import arguments, same_sizes
from cplx_kernels._graph.raising.program import op_of, value
from cplx_kernels._ops.product.equations import parse

aten = torch.ops.aten
_CONVOLUTIONS = {
    getattr(aten, f"conv{transposed}{axes}d"): axes
    for transposed in ("", "_transpose")
    for axes in (1, 2, 3)
}


class Term(NamedTuple):
    """A summand, as `calls.weighted_sum` takes it, and the node that read it."""

    factor: complex
    tensor: Node
    appended: int
    reader: Node


class Product(NamedTuple):
    """A node that is linear in x and in the weight, but for its bias."""

    node: Node
    #: As `calls.product` takes it.
    kind: tuple[Any, ...]
    x: Node
    weight: Node
    bias: Node | None = None

    @property
    def features(self) -> int:
        """The axis of the result along which the bias lies, from the end."""
        return -1 - self.kind[1] if self.kind[0] == "convolution" else -1

    def own_bias(self, factor: complex) -> list[Term]:
        return [] if self.bias is None else [Term(factor, self.bias, -1 - self.features, self.node)]

    def takes_as_bias(self, tensor: Any, appended: int = 0) -> bool:
        """Whether the kernel can add this tensor, which broadcasts against the result."""
        result = value(self.node)
        if not isinstance(tensor, torch.Tensor) or tensor.device != result.device:
            return False
        shape = [1] * (result.dim() - tensor.dim() - appended) + [*tensor.shape] + [1] * appended
        if len(shape) != result.dim() or tensor.dtype.to_real() != result.dtype.to_real():
            return False
        if self.kind[0] == "einsum":
            along = [label in self.kind[2] for label in self.kind[3]]
        else:
            along = [dim == self.features for dim in range(-result.dim(), 0)]
        fitting = [size if varies else 1 for size, varies in zip(result.shape, along, strict=True)]
        return same_sizes(shape, fitting)


def _per_axis(option: Any, axes: int) -> Any:
    if isinstance(option, str):
        return option
    return tuple(option) * (axes // len(option)) if isinstance(option, list) else (option,) * axes


def product_at(node: Any) -> Product | None:
    op, found = op_of(node), None
    if op is aten.linear:
        given = arguments(node)
        found = Product(node, ("linear",), given["input"], given["weight"], given["bias"])
    elif op in (aten.matmul, aten.mm, aten.bmm):
        found = Product(node, ("matmul",), *node.args)
    elif op is aten.addmm and not node.kwargs:
        found = Product(node, ("matmul",), node.args[1], node.args[2], node.args[0])
    elif op is aten.einsum and len(node.args[1]) == 2:
        parsed = parse(node.args[0], [operand.dim() for operand in value(node.args[1])])
        return parsed and Product(node, ("einsum", *parsed[0], parsed[1]), *node.args[1])
    elif op in _CONVOLUTIONS:
        given, axes = arguments(node), _CONVOLUTIONS[op]
        window = [_per_axis(given[name], axes) for name in ("stride", "padding", "dilation")]
        extra = _per_axis(given["output_padding"], axes) if "output_padding" in given else None
        kind = "convolution", axes, *window, given["groups"], extra
        if set(node.all_input_nodes) <= {given["input"], given["weight"], given["bias"]}:
            return Product(node, kind, given["input"], given["weight"], given["bias"])
        return None
    if found is None or value(found.weight).dim() < 2 or value(node).dim() == 0:
        return None
    return found if found.bias is None or found.takes_as_bias(value(found.bias)) else None


@dataclass
class Site:
    """A complex product, with as much of what follows as our op can do too."""

    #: Any one of those that it replaces.
    product: Product
    #: Where the call goes.
    place: Node
    #: The nodes that the call stands for: the complex or real result, or its two parts.
    results: list[Node]
    biases: list[Term]
    #: The name, the constants and the parameter.
    activation: tuple[Any, ...] = ("identity", ())
    #: For each result, summands that are no bias. They are added afterwards.
    rest: list[list[Term]] = field(default_factory=lambda: [[], []])
