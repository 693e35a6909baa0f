"""A copy of Dynamo's graph, with what a pass must know before it may move or merge nodes.

The graph is not functional: a tensor may be written in place between two reads, also by way of a
view, and grad mode or autocast may change on the way.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, Node, map_arg
from torch.fx.node import map_aggregate

from cplx_kernels._graph.nodes import memory_order, only_user, tensors_in, users_line
from cplx_kernels._graph.notes import Note
from cplx_kernels._graph.raising import calls
from cplx_kernels._graph.raising.spelling import VALUE, name_of, respell
from cplx_kernels._graph.recording import SYMBOLIC, Recorder
from cplx_kernels._runtime.tracing import hint

aten = torch.ops.aten
_FUNCTIONAL = {
    aten.add_.Tensor: aten.add.Tensor,
    aten.sub_.Tensor: aten.sub.Tensor,
    aten.relu_.default: aten.relu.default,
    aten.leaky_relu_.default: aten.leaky_relu.default,
}
_COPIES = {aten.contiguous, aten.reshape, aten.flatten, aten.pad, aten.to, aten.neg}


def value(node: Any) -> Any:
    """The fake result of a node. A constant argument stands for itself."""
    return map_arg(node, lambda each: each.meta.get(VALUE))


def op_of(node: Any) -> Any:
    """The ATen op that a node calls, without its overload, or None."""
    return getattr(node.target, "overloadpacket", None) if isinstance(node, Node) else None


def _storages(node: Node) -> set[int]:
    plain = [t for t in tensors_in(value(node)) if torch._C._has_storage(t)]
    return {tensor.untyped_storage()._cdata for tensor in plain}


def _was_written(tensor: Tensor) -> bool:
    return tensor.is_inference() or tensor._version > 0


def _may_overlap(tensor: Tensor) -> bool:
    reach = 1
    for dim in memory_order(tensor)[::-1]:
        size, stride = hint(tensor.shape[dim]), hint(tensor.stride(dim))
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False


class Program:
    def __init__(self, original: Graph) -> None:
        self.graph, self.notes = Graph(), list[Note]()
        copies: dict[Node, Node] = {}
        for node in original.nodes:
            copies[node] = self.graph.node_copy(node, copies.__getitem__)
            if hasattr(node, "_dynamo_source"):
                copies[node]._dynamo_source = node._dynamo_source
        #: Storages that something writes. A fake tensor counts its writes as a real one does.
        self._written = {
            storage
            for node in self.graph.nodes
            if any(map(_was_written, tensors_in(value(node))))
            for storage in _storages(node)
        }
        self._known = respell(self.graph)
        self._recorder = Recorder(self.graph, VALUE)
        self._inputs = {
            s
            for n in self.graph.nodes
            if n.op != "call_function" and n.op != "call_method"
            for s in _storages(n)
        }
        self._sharing: dict[int, list[Node]] = defaultdict(list)
        for node in self.graph.nodes:
            for storage in _storages(node):
                self._sharing[storage].append(node)
        self._undo_plain_writes()
        self._writers: dict[Hashable, list[Node]] = defaultdict(list)
        self._era: dict[Node, int] = {}
        era = 0
        for node in self.graph.nodes:
            era += self._may_change_modes(node)
            self._era[node] = era
            for place in {p for target in self._targets(node) for p in self._places(target)}:
                self._writers[place].append(node)

    def _undo_plain_writes(self) -> None:
        """`y += b` is `y = y + b` if nothing else can see y."""
        for node in self.graph.nodes:
            old: Any = node.args[0] if node in self._known and node.target in _FUNCTIONAL else None
            if old is None or only_user(old) is not node or not self.is_pure(old):
                continue
            (storage,) = _storages(old)
            others = [value(each) for each in node.all_input_nodes[1:]]
            alike = all(getattr(other, "dtype", None) == value(old).dtype for other in others)
            owned = self._sharing[storage][0] is old and storage not in self._inputs
            if (
                alike
                and owned
                and all(
                    memory_order(o) == memory_order(value(old)) or o.dim() < value(old).dim()
                    for o in others
                )
            ):
                node.target = _FUNCTIONAL[node.target]
                self._sharing[storage].remove(old)
                with value(old).fake_mode:
                    old.meta[VALUE] = torch.empty_like(value(old))

    def _may_change_modes(self, node: Node) -> bool:
        """Calls that switch grad mode, autocast, streams and the like take and give no tensors."""
        if node in self._known or node.op not in ("call_function", "call_method"):
            return False
        return not tensors_in(value([node, *node.all_input_nodes])) and not isinstance(
            value(node), (*SYMBOLIC, int, float, torch.Size)
        )

    def _targets(self, node: Node) -> list[Node]:
        """The operands that a node may write."""
        if node in self._known:
            return [] if self.is_pure(node) else node.all_input_nodes[:1]
        name = name_of(node)
        if node.op == "output" or node.target is operator.getitem or name in ("size", "stride"):
            return []
        if name is None:  # Another library's op need not count its writes.
            return node.all_input_nodes
        if name in ("batch_norm", "instance_norm"):  # Nor do these, of their running statistics.
            return node.all_input_nodes[1:]
        return [each for each in node.all_input_nodes if _storages(each) & self._written]

    def _places(self, node: Node) -> set[Hashable]:
        """Its storages. The inputs count as one, since another call may pass aliases."""
        return {"inputs" if storage in self._inputs else storage for storage in _storages(node)}

    def is_pure(self, node: Node) -> bool:
        """Whether it is an op that we know, which writes nothing."""
        target: Any = node.target
        if target is operator.getitem:
            return node.args[0] in self._known
        return node in self._known and not target._schema.is_mutable

    def is_view(self, node: Node) -> bool:
        return any(_storages(node) & _storages(each) for each in node.all_input_nodes[:1])

    def writers(self, node: Node, reader: Node | None = None) -> list[Node]:
        """The nodes that may write this one's storage, or those that do so before the reader."""
        found = [writer for place in self._places(node) for writer in self._writers[place]]
        return [writer for writer in found if reader is None or writer < reader]

    def same_modes(self, *nodes: Node) -> bool:
        return len({self._era[node] for node in nodes}) == 1

    def read(self, node: Node, reader: Node) -> Hashable:
        """Equal for two reads only if they see the same values, with the same gradient's path."""
        return self._key(node), len(self.writers(node, reader))

    def _key(self, node: Node) -> Hashable:
        """Models often take the same view, or make the same copy, anew for each product."""
        result: Any = value(node)
        if isinstance(result, SYMBOLIC):
            return result.node.expr
        base = node
        while self.is_pure(base) and self.is_view(base) and self.same_modes(base, node):
            base = base.all_input_nodes[0]
        if base is not node and isinstance(value(base), Tensor) and not _may_overlap(value(base)):
            place = result.shape, result.stride(), result.storage_offset(), result.dtype
            return self._key(base), self._era[node], repr(place), result.is_conj(), result.is_neg()
        if self.is_pure(node) and op_of(node) in _COPIES and not self.writers(node):
            given = map_arg((node.args, node.kwargs), lambda each: repr(self.read(each, node)))
            return node.target, self._era[node], repr(given)
        return node

    def bring(self, node: Node, reader: Node, place: Node) -> bool:
        """Make what the reader saw of a node readable before `place`, if that can be done."""
        if self.writers(node, reader) != self.writers(node, place):
            return False
        if node < place:
            return True
        movable = self.is_pure(node) or isinstance(value(node), SYMBOLIC)
        if node is place or not movable or not self.same_modes(node, place):
            return False
        if not all(self.bring(each, node, place) for each in node.all_input_nodes):
            return False
        place.prepend(node)
        return True

    def call(self, place: Node, function: Callable[..., Any], *args: Any) -> Node:
        """A new node in front of `place`. Symbolic sizes may be among the arguments."""
        with self._recorder.before(place):
            given: Any = map_aggregate(args, self._recorder.node)
            node = self.graph.call_function(function, given)
        node.meta = {key: held for key, held in place.meta.items() if key != VALUE}
        for new in (*self._recorder.made, node):
            self._era[new] = self._era[place]
        return node

    def replace(self, replacements: dict[Node, Node]) -> None:
        """Give each old node's readers the new one's values, laid out as they expect."""
        for old, new in replacements.items():
            fresh = bool(self.writers(old))  # Our op may have saved its result for backward.
            node = self.call(new.next, calls.laid_out, new, memory_order(value(old)), fresh)
            node.meta = dict(old.meta)
            old.replace_all_uses_with(node)
        for old in replacements:
            self._discard(old)

    def _discard(self, node: Node) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            if not node.users and not node._erased and self.is_pure(node):
                pending += node.all_input_nodes
                self.graph.erase_node(node)

    def note(self, rewritten: bool, text: str, node: Node) -> None:
        self.notes.append(Note(rewritten, text, users_line(node)))

    def finished(self) -> Graph:
        self.graph.lint()
        return self.graph
