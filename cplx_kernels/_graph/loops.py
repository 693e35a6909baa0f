"""Keeps a joint graph clear of the loops that Inductor's CPU code runs slower than torch's.

Each function's docstring says what Inductor would do without it.
"""

import math

import torch
from torch import Tensor
from torch._inductor.inductor_prims import force_stride_order
from torch.fx import Graph, Node
from torch.utils.checkpoint import CheckpointPolicy

from cplx_kernels._graph.lower import RULES, elementary
from cplx_kernels._graph.nodes import arguments, memory_order, viewed
from cplx_kernels._graph.recording import Recorder

aten = torch.ops.aten
#: In elements: what stays in a core's second cache, and the least loop that is worth a change.
_CACHED, _LARGE = 1 << 15, 1 << 17
_FEWEST_ROWS, _LEAST_REUSE = 4, 16


def _on_cpu(node: Node) -> bool:
    value = node.meta.get("val")
    return isinstance(value, Tensor) and value.is_cpu


def _count(node: Node) -> int:
    """Of a single or double CPU tensor of fixed shape, and else 0."""
    fits = _on_cpu(node) and node.meta["val"].dtype in (torch.float32, torch.float64)
    fixed = fits and all(isinstance(size, int) for size in node.meta["val"].shape)
    return node.meta["val"].numel() if fixed else 0


def _is_pointwise(node: Node) -> bool:
    return torch.Tag.pointwise in getattr(node.target, "tags", ())


def save_elementary_functions(graph: Graph) -> None:
    """Backward would compute them again. Call it before the lowering, whose nodes get the tag."""
    for node in filter(_on_cpu, graph.nodes):
        rule = RULES.find(node.target) if node.meta["val"].is_complex() else None
        if rule and rule.function.__module__ == elementary.__name__:
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)


def _recompute_mask(node: Node) -> None:
    """It would save a mask, which it writes lane by lane. Torch's ReLU compares again instead."""
    node.meta.setdefault("recompute", CheckpointPolicy.MUST_RECOMPUTE)
    node.meta.setdefault("ac_graph_id", 0)


def _multiply_out(node: Node, recorder: Recorder) -> None:
    """It would store an outer product, such as the gradient behind a layer with one output."""
    a, b = (recorder.value(each) for each in arguments(node).values())
    if all(map(_count, node.all_input_nodes)) and a.shape[1] == 1:
        with recorder.before(node):
            product = (a * b).contiguous()
        node.replace_all_uses_with(recorder.node(product))
        node.graph.erase_node(node)


def _store_broadcast_operands(node: Node, recorder: Recorder, stored: dict[Node, Node]) -> None:
    """It would compute them anew in the large loop, and then find that loop too long to fuse."""
    for operand in node.all_input_nodes:
        if 1 < _count(operand) <= _count(node) // _LEAST_REUSE:
            if operand not in stored:
                with recorder.before(node):
                    dense = recorder.value(operand).clone(memory_format=torch.contiguous_format)
                    stored[operand] = recorder.node(force_stride_order(dense, dense.stride()))
            node.replace_input_with(operand, stored[operand])


def _sum_in_blocks(node: Node, recorder: Recorder) -> None:
    """It would walk down all the rows for each vector of columns, as in the gradient of a bias."""
    given = arguments(node)
    if _count(given["self"]) < _LARGE or given["dtype"] is not None:
        return
    x = recorder.value(given["self"])
    order = [dim for dim in memory_order(x) if x.shape[dim] > 1]
    summed = [dim for dim in order if {dim, dim - x.dim()} & {*(given["dim"] or ())}]
    if not summed or summed[-1] == order[-1]:
        return
    dim = summed[-1]
    columns = math.prod(x.shape[inner] for inner in order[order.index(dim) + 1 :])
    most = min(x.shape[dim], max(_CACHED // columns, 4 * _FEWEST_ROWS))
    rows = next(n for n in range(most, 0, -1) if x.shape[dim] % n == 0)
    if _FEWEST_ROWS <= rows <= math.prod(x.shape[each] for each in summed) // _FEWEST_ROWS:
        with recorder.before(node):
            blocks = x.unflatten(dim, (-1, rows)).sum(dim + 1)
        node.update_arg(0, recorder.node(blocks))


@torch.no_grad()
def mend(graph: Graph) -> None:
    """For a graph that has been lowered."""
    recorder, stored = Recorder(graph), dict[Node, Node]()
    for node in filter(_on_cpu, list(graph.nodes)):
        large = _count(node) >= _LARGE
        if node.meta["val"].dtype == torch.bool and (_is_pointwise(node) or viewed(node)):
            _recompute_mask(node)
        elif node.target is aten.sum.dim_IntList:
            _sum_in_blocks(node, recorder)
        elif large and node.target is aten.mm.default:
            _multiply_out(node, recorder)
        elif large and (_is_pointwise(node) or node.target is aten.expand.default):
            _store_broadcast_operands(node, recorder, stored)
