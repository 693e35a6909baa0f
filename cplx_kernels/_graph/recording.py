"""Lets a pass write its new nodes as ordinary torch code, on the fake tensors of the old ones."""

import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import SymBool, SymFloat, SymInt, Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensor
from torch.fx import Graph, Node, Proxy, map_arg
from torch.fx.node import map_aggregate
from torch.fx.proxy import _COPY_META_FIELDS, GraphAppendingTracer
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

Decompositions = Mapping[Any, Callable[..., Any]]
SYMBOLIC = (SymInt, SymFloat, SymBool)
#: A new node takes these from the one that it stands for: the user's line and checkpointing's tags.
_INHERITED = (*_COPY_META_FIELDS, "stack_trace", "seq_nr")


class Unrecordable(Exception):
    """The code used a tensor or a size that no node of the graph gives."""


class Recorder(TorchDispatchMode):
    """Within `before(node)`, each ATen op that runs on the tensors of `value` becomes a node.

    Args:
        graph: whose nodes hold their fake results in `meta[key]`.
        decompositions: ops to record as their parts.
        composites: whether to record an op such as `linear` whole, where torch would take it apart.
    """

    def __init__(
        self,
        graph: Graph,
        key: str = "val",
        decompositions: Decompositions | None = None,
        composites: bool = False,
    ) -> None:
        super().__init__()
        self.graph, self.key, self.composites = graph, key, composites
        self.decompositions = decompositions or {}
        leaves = (
            leaf for node in reversed(graph.nodes) for leaf in tree_leaves(node.meta.get(key))
        )
        self.fake_mode = next((t.fake_mode for t in leaves if isinstance(t, FakeTensor)), None)
        #: The nodes of the latest `before`.
        self.made: list[Node] = []
        self._values: dict[Node, Any] = {}
        self._nodes: dict[int, Node] = {}
        self._sizes: dict[Any, Node] = {}

    @contextmanager
    def before(self, node: Node) -> Iterator[None]:
        """Record in front of a node. An error takes back what was recorded."""
        assert self.fake_mode is not None
        self._anchor, self.made = node, []
        # Only sizes that are known by then, also in a forward pass that is cut off later.
        self._sizes = {
            given.meta[self.key].node.expr: given
            for given in node.all_input_nodes
            if isinstance(given.meta.get(self.key), SYMBOLIC)
        }
        try:
            with (
                self.graph.inserting_before(node),
                self.fake_mode,
                enable_python_dispatcher(),
                self,
            ):
                yield
        except Exception:
            self.take_back()
            raise

    def take_back(self) -> None:
        while self.made:
            self.graph.erase_node(self.made.pop())

    def value(self, node: Node) -> Any:
        """What the node gives, as an object that stands for this node alone."""
        if node not in self._values:
            if self.key not in node.meta:
                raise Unrecordable(f"nothing is known of {node}")
            value = node.meta[self.key]
            if isinstance(value, Tensor):
                with torch.utils._python_dispatch._disable_current_modes():
                    value = value.detach()
            self._remember(node, value)
        return self._values[node]

    def node(self, value: Any) -> Any:
        """The node that gives a tensor or a symbolic size. Anything else stands for itself."""
        if isinstance(value, SYMBOLIC):
            return self._size(value.node.expr)
        if not isinstance(value, Tensor):
            return value
        if id(value) not in self._nodes:
            raise Unrecordable("a tensor came from outside the graph")
        return self._nodes[id(value)]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:
            result = NotImplemented
            if op in self.decompositions:
                result = self.decompositions[op](*args, **kwargs)
            if result is NotImplemented and not self.composites and is_composite(op):
                result = op.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        result = op(*args, **kwargs)
        if any(isinstance(leaf, Tensor) for leaf in tree_leaves(result)):
            args, kwargs = map_aggregate((args, kwargs), self.node)
            self._add(self.graph.call_function(op, args, kwargs), result)
        return result

    def _remember(self, node: Node, value: Any) -> None:
        self._values[node] = value
        if isinstance(value, Tensor):
            self._nodes[id(value)] = node

    def _add(self, node: Node, value: Any) -> None:
        node.meta.update({k: v for k, v in self._anchor.meta.items() if k in _INHERITED})
        node.meta[self.key] = value
        self.made.append(node)
        self._remember(node, value)
        if isinstance(value, list | tuple):
            for index, item in enumerate(value):
                self._add(self.graph.call_function(operator.getitem, (node, index)), item)

    def _size(self, expression: Any) -> Any:
        if expression.is_number:
            return int(expression) if expression.is_integer else float(expression)
        if expression not in self._sizes:
            tracer = GraphAppendingTracer(self.graph)
            symbols = {s: Proxy(self._symbol(s), tracer) for s in expression.free_symbols}
            last = self._anchor.prev
            self._sizes[expression] = sympy_interp(
                PythonReferenceAnalysis, symbols, expression
            ).node
            while (last := last.next) is not self._anchor:
                self._add(last, last.target(*map_arg(last.args, self.value)))  # type: ignore[operator]
        return self._sizes[expression]

    def _symbol(self, symbol: Any) -> Node:
        """Every size is made of those of the graph's inputs, unless it depends on data."""
        if symbol in self._sizes:
            return self._sizes[symbol]
        for given in self.graph.find_nodes(op="placeholder"):
            value = given.meta.get(self.key)
            if isinstance(value, SYMBOLIC) and value.node.expr == symbol:
                return given
            for dim, size in enumerate(value.shape if isinstance(value, Tensor) else ()):
                if isinstance(size, SymInt) and size.node.expr == symbol:
                    node = self.graph.call_function(torch.ops.aten.sym_size.int, (given, dim))
                    self._add(node, size)
                    return self._sizes.setdefault(symbol, node)
        raise Unrecordable(f"the size {symbol} depends on data")


def is_composite(op: Any) -> bool:
    """Whether torch defines the op by other ops, as it does `linear` and `chunk`."""
    return isinstance(op, torch._ops.OpOverload) and op.namespace != "prim" and op._can_decompose()
