"""Does on one tensor what the lowering did to each of its two parts.

A layer's result is split into parts, and the next layer stacks them again. If the same ops lead
from the split to the stack on both sides, they are applied once, in the first layer's layout. Only
where the second layer wants the parts along another axis is a transpose left.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Graph, Node, map_arg

from cplx_kernels._graph.nodes import arguments, same_sizes
from cplx_kernels._graph.real.editing import Editor, calls, folded, shape_of, unfolded

aten = torch.ops.aten
#: How many ops back the split is looked for.
_DEEPEST = 100
#: These treat each channel of (N, C, ...) alike.
_BY_CHANNEL = (
    "avg_pool",
    "adaptive_avg_pool",
    "upsample_",
    "max_pool",
    "reflection_pad",
    "replication_pad",
)
_ALONG = (aten.select.int, aten.index_select.default, aten.sum.dim_IntList, aten.mean.dim)


class Whole(NamedTuple):
    """Two parts, interleaved along an axis."""

    tensor: Tensor
    axis: int

    def pairs(self, place: int) -> Tensor:
        """With the parts on an axis of their own."""
        pairs = unfolded(self.tensor, self.axis)
        return pairs if place == self.axis + 1 else pairs.movedim(self.axis + 1, place)

    def along(self, axis: int) -> Tensor:
        return self.tensor if axis == self.axis else folded(self.pairs(axis + 1), axis)


def join(graph: Graph) -> None:
    joiner = _Joiner(graph)
    for node in calls(graph):
        if node.target is aten.stack.default and len(arguments(node)["tensors"]) == 2:
            joiner.replace(node, joiner.stack, node)
        elif node.target is aten.add.Tensor:
            joiner.replace(node, joiner.squared_modulus, node)
    graph.eliminate_dead_code()


class _Joiner(Editor):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.found: dict[tuple[Node, Node], Whole | None] = {}
        self.depth = 0

    def take_back(self) -> None:
        super().take_back()
        self.found, self.depth = {}, 0

    def stack(self, node: Node) -> Any:
        given = arguments(node)
        whole = self.whole(*given["tensors"])
        return whole.pairs(given["dim"] % len(shape_of(node))) if whole else NotImplemented

    def squared_modulus(self, node: Node) -> Any:
        """re^2 + im^2, with or without one more term, as a sum over the parts."""
        terms = _summands(node)
        squares = [term for term in terms if _is_square(term)]
        if len(squares) != 2 or len(terms) > 3:
            return NotImplemented
        if not (whole := self.whole(*squares) or self.whole(*squares[::-1])):
            return NotImplemented
        total = whole.pairs(whole.axis + 1).sum(whole.axis + 1)
        return sum(map_arg([term for term in terms if term not in squares], self.value), total)

    def whole(self, re: Any, im: Any) -> Whole | None:
        """None if the two do not come from one tensor."""
        alike = isinstance(re, Node) and isinstance(im, Node) and re.target is im.target
        if not alike or re is im or not isinstance(re.target, torch._ops.OpOverload):
            return None
        values = re.meta["val"], im.meta["val"]
        if not (isinstance(values[0], Tensor) and values[0].dim() and self.depth < _DEEPEST):
            return None
        if not same_sizes(shape_of(re), shape_of(im)) or values[0].dtype != values[1].dtype:
            return None
        if (re, im) not in self.found:
            self.depth += 1
            self.found[re, im] = self._joined(re, im)
            self.depth -= 1
        return self.found[re, im]

    def _joined(self, re: Node, im: Node) -> Whole | None:
        op: Any = re.target
        a, b = arguments(re), arguments(im)
        differing = [key for key in a if a[key] != b[key]]
        if op is aten.select.int and differing == ["index"]:
            pairs = self.value(a["self"])
            axis = a["dim"] % pairs.dim() - 1
            split = (a["index"], b["index"]) == (0, 1) and same_sizes([pairs.shape[axis + 1]], [2])
            return Whole(folded(pairs, axis), axis) if split and axis >= 0 else None
        if op is aten.cat.default and differing == ["tensors"]:
            return self._cat(a["tensors"], b["tensors"], a["dim"])
        if torch.Tag.pointwise in op.tags:
            return self._pointwise(re, im)
        first = next(iter(a))
        source = self.whole(a[first], b[first]) if differing == [first] else None
        if source is None:
            return None
        if op is aten.reshape.default:
            return _reshaped(source, shape_of(a[first]), shape_of(re))
        return _moved(op, source, map_arg({key: a[key] for key in a if key != first}, self.value))

    def _pairs(self, re: Node, im: Node, axis: int, rank: int) -> Tensor:
        """With the parts after `axis` of `rank` axes. Parts that are one tensor broadcast."""
        whole, missing = self.whole(re, im), rank - len(shape_of(re))
        if whole and axis >= missing:
            return whole.pairs(axis - missing + 1)
        shape = [1] * missing + shape_of(re)
        if re is im:
            return self.value(re).reshape(*shape[: axis + 1], 1, *shape[axis + 1 :])
        return torch.stack([self.value(part).reshape(shape) for part in (re, im)], axis + 1)

    def _axis(self, operands: list[tuple[Node, Node]], rank: int) -> int | None:
        """That of the first operand which is whole, counted as in the result."""
        if not all(same_sizes(shape_of(re), shape_of(im)) for re, im in operands):
            return None
        wholes = filter(None, (self.whole(*pair) for pair in operands))
        return next((whole.axis + rank - whole.tensor.dim() for whole in wholes), None)

    def _cat(self, res: list[Node], ims: list[Node], dim: int) -> Whole | None:
        operands, rank = list(zip(res, ims, strict=False)), len(shape_of(res[0]))
        fit = len(res) == len(ims) and all(len(shape_of(each)) == rank for each in res)
        axis = self._axis(operands, rank) if fit else None
        if axis is None:
            return None
        pieces = []
        for re, im in operands:
            pairs = self._pairs(re, im, axis, rank)
            pieces.append(folded(torch.cat([pairs] * 2, axis + 1) if re is im else pairs, axis))
        return Whole(torch.cat(pieces, dim), axis)

    def _pointwise(self, re: Node, im: Node) -> Whole | None:
        def is_tensor(x: Any) -> bool:
            return isinstance(x, Node) and isinstance(x.meta["val"], Tensor)

        if re.kwargs != im.kwargs or len(re.args) != len(im.args):
            return None
        operands: dict[int, Any] = {}
        for i, (a, b) in enumerate(zip(re.args, im.args, strict=True)):
            if is_tensor(a) and is_tensor(b) and (a is not b or shape_of(a)):
                # Given axes, a number would have a say in the result's type.
                if not shape_of(a) and a.meta["val"].dtype != re.meta["val"].dtype:  # type: ignore[union-attr]
                    return None
                operands[i] = a, b
            elif a != b:
                return None
        shape = shape_of(re)
        axis = self._axis(list(operands.values()), len(shape))
        if axis is None:
            return None
        back, args = axis - len(shape) - 1, list(map_arg(re.args, self.value))
        pairs = {i: self._pairs(a, b, axis, len(shape)) for i, (a, b) in operands.items()}
        # Runtimes fuse an activation into a layer only if no reshape stands between them.
        flat = all(
            any(same_sizes(x.shape[back:][:2], sizes) for sizes in ([1, 1], [shape[axis], 2]))
            for x in pairs.values()
        )
        for i, x in pairs.items():
            args[i] = folded(x, x.dim() + back) if flat else x
        y = re.target(*args, **map_arg(re.kwargs, self.value))  # type: ignore[operator]
        return Whole(y if flat else folded(y, axis), axis)


def _summands(x: Any, depth: int = 2) -> list[Any]:
    is_sum = isinstance(x, Node) and x.target is aten.add.Tensor and arguments(x)["alpha"] == 1
    if not (is_sum and depth):
        return [x]
    return [term for each in x.args[:2] for term in _summands(each, depth - 1)]


def _is_square(x: Any) -> bool:
    if not isinstance(x, Node) or x.target not in (aten.pow.Tensor_Scalar, aten.mul.Tensor):
        return False
    return bool(x.args[1] == (x.args[0] if x.target is aten.mul.Tensor else 2))


def _reshaped(source: Whole, old: list[Any], new: list[Any]) -> Whole | None:
    """The parts go after the first axis, from theirs on, at whose end a new axis ends too."""
    for axis in range(source.axis, len(old)):
        inner = math.prod(old[axis + 1 :])
        ends = [k for k in range(len(new)) if same_sizes([math.prod(new[k + 1 :])], [inner])]
        if ends:
            k = axis if axis in ends else ends[0]
            return Whole(source.along(axis).reshape(*new[:k], 2 * new[k], *new[k + 1 :]), k)
    return None


def _moved(op: Any, source: Whole, options: dict[str, Any]) -> Whole | None:
    """An op that moves or sums the values of one tensor."""
    (x, axis), name = source, op.overloadpacket.__name__
    rank = x.dim()
    if op is aten.permute.default:
        order = [dim % rank for dim in options["dims"]]
        return Whole(x.permute(order), order.index(axis))
    if op is aten.slice.Tensor:
        if options["dim"] % rank == axis:
            ends = options["start"], options["end"]
            if options["step"] != 1 or not all(isinstance(end, int | None) for end in ends):
                return None
            start, end = (n if n is None or abs(n) >= 2**62 else 2 * n for n in ends)
            options = {**options, "start": start, "end": end}
        return Whole(op(x, **options), axis)
    if op is aten.constant_pad_nd.default or options.get("mode") == "constant":
        widths = [2 * n if i // 2 == rank - 1 - axis else n for i, n in enumerate(options["pad"])]
        return Whole(op(x, **{**options, "pad": widths}), axis)
    if name.startswith(_BY_CHANNEL) and name.endswith(f"{rank - 2}d"):
        return Whole(op(source.along(1), **options), 1)
    if op in _ALONG and options["dim"] not in (None, []):
        given = options["dim"]
        dims = [d % rank for d in ([given] if isinstance(given, int) else given)]
        if axis not in dims:
            y = op(x, **options)
            return Whole(y, axis - sum(d < axis for d in dims) * (y.dim() < rank))
    return None
