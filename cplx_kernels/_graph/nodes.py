"""What the passes ask of a node or of its fake result. No question adds a guard."""

import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from cplx_kernels._runtime.tracing import hint


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def same_sizes(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(
        statically_known_true(i == j) for i, j in zip(a, b, strict=True)
    )


def memory_order(tensor: Tensor) -> list[int]:
    """The axes, from the outermost in memory to the innermost."""
    return sorted(
        range(tensor.dim()), key=lambda d: (-hint(tensor.stride(d)), hint(tensor.shape[d]) == 1)
    )


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def arguments(node: Any) -> dict[str, Any]:
    """Those of an ATen op by name, with the defaults filled in."""
    schema = node.target._schema.arguments
    given = dict(zip((each.name for each in schema), node.args, strict=False)) | node.kwargs
    return {each.name: given.get(each.name, each.default_value) for each in schema}


def only_user(node: Node) -> Any:
    return next(iter(node.users)) if len(node.users) == 1 else None


def viewed(node: Node) -> Node | None:
    """The node of which this one is a view, if it is one."""
    source: Any = node.args[0] if node.op == "call_function" and node.args else None
    if node.target is operator.getitem:
        return source if viewed(source) else None
    is_view = isinstance(node.target, torch._ops.OpOverload) and node.target.is_view
    return source if is_view and isinstance(source, Node) else None


def users_line(node: Node) -> str:
    """The innermost line outside torch and this package that led to a node, as file:number."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    theirs = [f for f in frames if not re.search(r"[/\\](torch|cplx_kernels)[/\\]", f[0])]
    return ":".join((theirs or frames or [("an unknown line",)])[-1])
