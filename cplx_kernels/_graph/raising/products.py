"""Puts our products in the place of torch's complex ones, and of real ones that make up one."""

import operator
from typing import Any

import torch
from torch.fx import Node

from cplx_kernels._graph.nodes import same_sizes
from cplx_kernels._graph.raising import calls
from cplx_kernels._graph.raising.epilogue import extend
from cplx_kernels._graph.raising.pairing import Operand, Pair, pairs_in
from cplx_kernels._graph.raising.program import Program, op_of, value
from cplx_kernels._graph.raising.sites import Product, Site, Term, product_at
from cplx_kernels._ops.product.einsum import is_product
from cplx_kernels._ops.product.equations import MOST_OPERANDS
from cplx_kernels._runtime.backends import backend_for

aten = torch.ops.aten


def raise_products(program: Program, precision: str | None) -> None:
    for pair in pairs_in(program):
        _raise_pair(program, pair, precision)
    for node in list(program.graph.nodes):
        if (
            node._erased
            or not program.is_pure(node)
            or not getattr(value(node), "is_complex", bool)()
        ):
            continue
        if product := product_at(node):
            _raise_complex(program, product, precision)
        elif _is_long_einsum(node) and backend_for(value(node)) != "reference":
            program.note(True, "complex einsum, on our kernels", node)
            new = program.call(node, calls.long_einsum, *node.args[:2], precision)
            program.replace({node: new})


def _is_long_einsum(node: Any) -> bool:
    return op_of(node) is aten.einsum and 2 < len(node.args[1]) <= MOST_OPERANDS


def _objection(product: Product) -> str | None:
    """Why torch is to keep this product."""
    if backend_for(value(product.node)) == "reference":
        return "we have no kernel for its type on this device"
    if product.kind[0] == "einsum" and not is_product(product.kind[1:]):
        return "it is no matrix product, so it is fused with its neighbours instead"
    x, weight = value(product.x), value(product.weight)
    batched = product.kind[0] == "matmul" and min(x.dim(), weight.dim()) > 2
    if batched and any(same_sizes([size], [1]) for size in (*x.shape[-2:], weight.shape[-1])):
        return "it is a batch of vectors, so it is fused with its neighbours instead"
    return None


def _raise_complex(program: Program, product: Product, precision: str | None) -> None:
    node, what = product.node, f"complex {product.kind[0]}"
    if objection := _objection(product):
        program.note(False, f"{what}: {objection}", node)
        return
    x = _before_the_cast(program, product.x, node)
    weight = _before_the_cast(program, product.weight, node) if x is product.x else product.weight
    _emit(program, Site(product, node, [node], product.own_bias(1)), x, weight, what, precision)


def _before_the_cast(program: Program, operand: Any, reader: Node) -> Node:
    """A real operand halves the arithmetic."""
    if op_of(operand) is aten.to and program.same_modes(operand, reader):
        given, cast = value(operand.args[0]), value(operand)
        written = program.writers(operand) or program.writers(operand.args[0])
        if (given.dtype, given.device) == (cast.dtype.to_real(), cast.device) and not written:
            return operand.args[0]
    return operand


def _raise_pair(program: Program, pair: Pair, precision: str | None) -> None:
    site = pair.site
    kind = site.product.kind[0].replace("linear", "linear layer")
    what = f"{pair.products} real {kind}s as one complex one"
    reads = [(part.node, part.reader) for part in (*pair.x[:2], *pair.weight[:2])]
    reads += [(term.tensor, term.reader) for term in (*site.biases, *site.rest[0], *site.rest[1])]
    objection = _objection(site.product)
    if not objection and not all(program.bring(*read, site.place) for read in reads):
        objection = "an operand is made or changed between them"
    if objection:
        program.note(False, f"{what}: {objection}", site.place)
        return
    x, weight = (_whole(program, site.place, *parts) for parts in (pair.x, pair.weight))
    _emit(program, site, x, weight, what, precision)


def _whole(program: Program, place: Node, re: Operand, im: Operand, *signs: int) -> Node:
    """The complex operand that has these parts. If they were taken from one, it is that one."""
    if (op_of(re.node), op_of(im.node)) == (aten.real, aten.imag) and not re.piece:
        z, other = re.node.all_input_nodes + im.node.all_input_nodes
        same = program.read(z, place) == program.read(other, place)
        if same and signs[0] > 0 and program.same_modes(re.node, im.node, place):
            return z if signs[1] > 0 else program.call(place, torch.conj, z)
    parts = []
    for node, _, piece in (re, im):
        if piece:
            node = program.call(place, piece[0], node, *piece[1])
            node = program.call(place, operator.getitem, node, *piece[2]) if piece[2] else node
        parts.append(node)
    return program.call(place, calls.joined, *parts, *signs)


def _added(program: Program, place: Node, start: Node | None, terms: list[Term]) -> Node | None:
    listed = [tuple(term[:3]) for term in terms]
    return program.call(place, calls.weighted_sum, start, listed) if terms else start


def _emit(
    program: Program, site: Site, x: Node, weight: Node, what: str, precision: str | None
) -> None:
    extend(program, site)
    place, name = site.place, site.activation[0]
    program.note(True, what + f", fused with {name}" * (name != "identity"), place)
    bias = _added(program, place, None, site.biases)
    y = program.call(
        place, calls.product, site.product.kind, x, weight, bias, site.activation, precision
    )
    new: Any = [y]
    if len(site.results) == 2:
        parts = [program.call(place, part, y) for part in (torch.real, torch.imag)]
        new = [_added(program, place, *each) for each in zip(parts, site.rest, strict=True)]
    program.replace(dict(zip(site.results, new, strict=True)))
