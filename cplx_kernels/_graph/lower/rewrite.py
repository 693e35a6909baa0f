"""The pass that applies the table of real forms to a graph.

Going forwards, it records the parts of each complex node beside it. Going backwards, it erases the
nodes that nothing reads any more, and joins the parts of the others into a tensor with the old
strides. A view stays a view of its base, so outputs alias what they did.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node, map_arg

from cplx_kernels._graph.lower import pairs
from cplx_kernels._graph.lower.parts import EXACT, Parts, Real
from cplx_kernels._graph.lower.table import Rule, Table
from cplx_kernels._graph.nodes import (
    inverse,
    memory_order,
    same_sizes,
    tensors_in,
    users_line,
    viewed,
)
from cplx_kernels._graph.recording import Decompositions, Recorder, Unrecordable

aten = torch.ops.aten
_TYPE_CHECK = aten._assert_tensor_metadata.default
_TYPES = (torch.complex64, torch.complex128)
_CASTS = (aten.view_as_real.default, aten.view_as_complex.default)


class NoRealForm(RuntimeError):
    """A strict lowering met a complex op that has no rule. `node` is the op."""

    def __init__(self, node: Node) -> None:
        super().__init__(f"{node.target} has no real form; it is called at {users_line(node)}")
        self.node = node


def lower(
    graph: Graph,
    table: Table,
    *,
    strict: bool = False,
    exact: bool = True,
    decompositions: Decompositions | None = None,
) -> tuple[list[Node], list[Node]]:
    """Write the graph's complex ops on parts. Returns the nodes that were, and those that were not.

    Args:
        graph, table: see the package's docstring.
        strict: raise `NoRealForm` for an op that has no rule and is not kept. No complex view is
            left either, but for those on each side of a kept op. Outputs may stop being aliases.
        exact: keep torch's signs of zeros, at the price of some multiplications by 0 and 1.
        decompositions: applied to the new real ops.
    """
    if not any(map(_is_complex, graph.nodes)):
        return [], []
    token = EXACT.set(exact)
    try:
        with torch.no_grad(), torch._C._DisableAutocast():
            return _Lowering(graph, table, strict, decompositions).run()
    finally:
        EXACT.reset(token)


def _is_complex(node: Node) -> bool:
    return any(tensor.is_complex() for tensor in tensors_in(node.meta.get("val")))


def _touches_complex(node: Node) -> bool:
    return node.op == "call_function" and any(map(_is_complex, (node, *node.all_input_nodes)))


def _bases(node: Node | None) -> list[Node]:
    """The node, and all that it is a view of."""
    return [] if node is None else [node, *_bases(viewed(node))]


class _Lowering:
    def __init__(
        self, graph: Graph, table: Table, strict: bool, decompositions: Decompositions | None
    ) -> None:
        self.graph, self.table, self.strict = graph, table, strict
        self.recorder = Recorder(graph, decompositions=decompositions)
        #: What a rule gave for a node. A real node with a last axis of 2 may have parts too.
        self.results: dict[Node, Any] = {}
        #: The parts of nodes that stay as they are.
        self.splits: dict[Node, Parts] = {}
        #: Nodes whose place in memory can be seen, and the roots of those that are read by address.
        self.exposed: set[Node] = set()
        self.untouchable: set[Node] = set()

    def run(self) -> tuple[list[Node], list[Node]]:
        for check in self.graph.find_nodes(op="call_function", target=_TYPE_CHECK):
            if _touches_complex(check):
                self.graph.erase_node(check)
        self._find_aliases()
        nodes = list(self.graph.nodes)
        complex_ops = [node for node in nodes if _touches_complex(node) and not viewed(node)]
        exact, gradients = EXACT.get(), set[Node]()
        for node in nodes:
            # What is linear in a joint graph's incoming gradients meets no branch cut.
            incoming = node.op == "placeholder" and node.name.startswith("tangents")
            if incoming or not gradients.isdisjoint(node.all_input_nodes):
                gradients.add(node)
            if node.op == "call_function":
                EXACT.set(exact and node not in gradients)
                self._visit(node)
        for node in reversed(nodes):
            if node in self.results:
                self._retire(node)
        self._erase_unused(keep=set(nodes) - self.results.keys() - self.splits.keys())
        calls = [node for node in complex_ops if isinstance(node.target, torch._ops.OpOverload)]
        return [n for n in calls if n in self.results], [n for n in calls if n not in self.results]

    def _find_aliases(self) -> None:
        for node in self.graph.nodes:
            if node.op == "output" and not self.strict:
                self.exposed.update(*map(_bases, node.all_input_nodes))
            elif isinstance(node.target, torch._ops.OpOverload) and node.all_input_nodes:
                name, first = node.target.name(), node.all_input_nodes[0]
                if node.target._schema.is_mutable or ("as_strided" in name and not self.strict):
                    self.untouchable.add(_bases(first)[-1])

    def _visit(self, node: Node) -> None:
        source: Any = node.args[0] if node.args else None
        if node.target is operator.getitem:
            if source in self.results:
                self.results[node] = self.results[source][node.args[1]]
            return
        rule = self.table.find(node.target)
        if self._may_change(node):
            before = dict(self.splits)
            try:
                with self.recorder.before(node):
                    result = self._apply(node, rule)
            except Unrecordable:
                result = NotImplemented
            if result is not NotImplemented:
                self.results[node] = result
                return
            self.recorder.take_back()
            self.splits = before
        kept = node.target in _CASTS or (rule is not None and rule.function is None)
        if self.strict and _touches_complex(node) and not kept:
            raise NoRealForm(node)

    def _may_change(self, node: Node) -> bool:
        involved = (node, *node.all_input_nodes)
        if not (_touches_complex(node) or any(map(pairs.is_paired, involved))):
            return node.target is aten._neg_view.default
        if any(_bases(each)[-1] in self.untouchable for each in involved):
            return False
        return all(
            type(tensor).__name__ == "FakeTensor"
            and tensor.layout == torch.strided
            and (tensor.dtype in _TYPES or not tensor.is_complex())
            for each in involved
            for tensor in tensors_in(each.meta.get("val"))
        )

    def _apply(self, node: Node, rule: Rule | None) -> Any:
        op: Any = node.target
        source: Any = node.args[0] if node.args else None
        if op is aten.view_as_complex.default:
            return self._parts(source)
        if op is aten.view_as_real.default:
            return self.results.get(source, NotImplemented)
        if op is aten.sym_size.int:
            return node.meta["val"]  # The recorder finds it among the sizes of the inputs.
        if not _touches_complex(node) and op is not aten._neg_view.default:
            return self._on_pairs(node)
        if rule is None or rule.function is None:
            return NotImplemented
        args: Any = map_arg(node.args, self._argument)
        kwargs = map_arg(node.kwargs, self._argument)
        if rule.promoted:
            dtype, device = self._common_type(node)
            args = [
                _promoted(a, dtype, device) if i in rule.promoted else a for i, a in enumerate(args)
            ]
        result, value = rule.function(*args, **kwargs), node.meta.get("val")
        if result is NotImplemented:
            return result
        if isinstance(value, list | tuple):
            return [_conformed(*pair) for pair in zip(result, value, strict=True)]
        return _conformed(result, value)

    def _common_type(self, node: Node) -> tuple[torch.dtype, torch.device]:
        """The real type of the parts in which an op computes."""
        value = tensors_in(node.meta["val"])[0]
        if value.is_complex():
            return value.dtype.to_real(), value.device
        operands: Any = map_arg(node.args[:2], self.recorder.value)
        compares = value.dtype == torch.bool and not isinstance(operands[-1], torch.dtype)
        dtype = torch.result_type(operands[0], operands[-1]) if compares else None
        given = next(each for each in node.all_input_nodes if _is_complex(each))
        return (dtype or tensors_in(given.meta["val"])[0].dtype).to_real(), value.device

    def _argument(self, node: Node) -> Any:
        return self._parts(node) if _is_complex(node) else self.recorder.value(node)

    def _parts(self, node: Node) -> Parts:
        """Of a complex node, or of a real one along its last axis."""
        if isinstance(self.results.get(node), Parts):
            return self.results[node]
        if node not in self.splits:
            z = self.recorder.value(node)
            plain = aten._conj(z) if z.is_conj() else z
            both = torch.view_as_real(plain) if z.is_complex() else z
            parts = Parts(both.select(-1, 0), both.select(-1, 1))
            self.splits[node] = parts.conj() if z.is_conj() else parts
        return self.splits[node]

    def _on_pairs(self, node: Node) -> Any:
        known = [n for n in node.all_input_nodes if isinstance(self.results.get(n), Parts)]
        if known and viewed(node) is known[0]:
            return pairs.picked(node, self.results[known[0]])
        if not pairs.is_paired(node):
            return NotImplemented
        parts, like = pairs.made(node, known, self.recorder.value, self._parts), node.meta["val"]
        return parts if parts is NotImplemented else parts.map(_fitted, like.shape[:-1], like.dtype)

    def _retire(self, node: Node) -> None:
        """Hand a lowered node's readers what its rule gave."""
        result, value = self.results[node], node.meta["val"]
        stays_a_view = viewed(node) and (isinstance(result, Parts) or node in self.exposed)
        if self.strict:
            stays_a_view = node.target is aten.view_as_complex.default
        elif isinstance(result, Parts) and not _is_complex(node) and not viewed(node):
            stays_a_view = not any(user.target in _CASTS for user in node.users)
        elif node.target is aten.slice.Tensor and node not in self.exposed:
            # Of a tensor that is yet to be joined, only this piece need be.
            root = _bases(node)[-1]
            stays_a_view = stays_a_view and not isinstance(self.results.get(root), Parts)
        if node.users and not stays_a_view and not isinstance(result, list):
            try:
                with self.recorder.before(node):
                    if isinstance(result, Parts):
                        result = _joined(result, value)
                    elif isinstance(result, Tensor):
                        result = _laid_out(result, value, fresh=node in self.exposed)
                    new = self.recorder.node(result)
            except Unrecordable:
                return
            for user in list(node.users):
                user.args, user.kwargs = map_arg(
                    (user.args, user.kwargs), lambda n: new if n is node else n
                )
        if not node.users:
            self.graph.erase_node(node)

    def _erase_unused(self, keep: set[Node]) -> None:
        for node in reversed(self.graph.nodes):
            if not node.users and node not in keep and not node.is_impure():
                self.graph.erase_node(node)


def _promoted(x: Any, dtype: torch.dtype, device: torch.device) -> Any:
    """An operand of any kind, or a list of them, as parts of this type."""
    if isinstance(x, list | tuple):
        return [_promoted(each, dtype, device) for each in x]
    if isinstance(x, Parts):
        return x if x.re.dtype == dtype else x.map(Tensor.to, dtype)
    if isinstance(x, complex):
        return Parts(*(aten.scalar_tensor(v, dtype=dtype, device=device) for v in (x.real, x.imag)))
    re = x.to(dtype) if isinstance(x, Tensor) else aten.scalar_tensor(x, dtype=dtype, device=device)
    return (Parts if EXACT.get() else Real)(re, torch.zeros_like(re))


def _fitted(x: Tensor, shape: Any, dtype: torch.dtype) -> Tensor:
    x = x if x.dtype == dtype else x.to(dtype)
    return x if same_sizes(x.shape, shape) else x.expand(shape)


def _conformed(result: Any, value: Any) -> Any:
    """A rule's result, with the type and shape of the op's."""
    if isinstance(result, Tensor):
        return _fitted(result, value.shape, value.dtype)
    if isinstance(result, Parts):
        fitted = result.map(_fitted, value.shape, value.dtype.to_real())
        return result if fitted.re is result.re and fitted.im is result.im else fitted
    return result


def _permuted(x: Tensor, order: list[int]) -> Tensor:
    return x if order == sorted(order) else x.permute(order)


def _laid_out(x: Tensor, like: Tensor, fresh: bool = False) -> Tensor:
    """With its axes in the same order in memory, and no gaps, so that later views still fit."""
    if same_sizes(x.stride(), like.stride()) and not fresh:
        return x
    order = memory_order(like)
    copy = _permuted(x, order).clone(memory_format=torch.contiguous_format)
    return _permuted(copy, inverse(order))


def _joined(parts: Parts, like: Tensor) -> Tensor:
    """The complex tensor, or its (..., 2) form, laid out as `like` is."""
    axes = parts.re.dim()
    order = [dim for dim in memory_order(like) if dim < axes]
    ordered = parts.map(_permuted, order)
    both = torch.stack([ordered.re, ordered.im], -1)
    if memory_order(both) != list(range(axes + 1)):  # Torch may have chosen channels last.
        both = both.clone(memory_format=torch.contiguous_format)
    if like.is_complex():
        return _permuted(torch.view_as_complex(both), inverse(order))
    both = _permuted(both, [*inverse(order), axes])
    return both if memory_order(like)[-1] == axes else _laid_out(both, like)
