"""Extends a product over the bias and the activation that follow it, where we have the formula."""

from typing import Any

import torch
from torch.fx import Node

from cplx_kernels._graph.nodes import arguments, only_user, same_sizes
from cplx_kernels._graph.raising.pairing import summands
from cplx_kernels._graph.raising.program import Program, op_of, value
from cplx_kernels._graph.raising.sites import Site, Term

aten = torch.ops.aten
_OF_THE_WHOLE = {aten.tanh: "tanh", aten.sin: "sin", aten.abs: "abs", aten.real: "real"}
_OF_EACH_PART = {
    aten.relu: "relu",
    aten.leaky_relu: "leaky_relu",
    aten.gelu: "gelu",
    aten.tanh: "split_tanh",
    aten.sigmoid: "split_sigmoid",
    aten.softshrink: "softshrink",
}


def _on_each_part(node: Any) -> tuple[Any, ...] | None:
    if op_of(node) not in _OF_EACH_PART:
        return None
    given = arguments(node)
    constants = tuple(given[name] for name in ("negative_slope", "lambd") if name in given)
    plain = given.get("approximate", "none") == "none" and len(node.all_input_nodes) == 1
    return (_OF_EACH_PART[op_of(node)], tuple(map(float, constants))) if plain else None


def _join_of(re: Node, im: Node) -> list[Node]:
    """The nodes that make one complex tensor of these parts, if nothing else reads them."""
    join = only_user(re)
    if join is None or only_user(im) is not join:
        return []
    if op_of(join) is aten.complex and join.args == (re, im):
        return [join]
    stacked = op_of(join) is aten.stack and list(join.args[0]) == [re, im]
    if stacked and arguments(join)["dim"] in (-1, value(re).dim()):
        return [join, only_user(join)] * (op_of(only_user(join)) is aten.view_as_complex)
    return []


def _multiple(node: Any, z: Node, seen: list[Node]) -> complex | None:
    """The constant c for which the node is c z."""
    if node is z:
        return 1
    if op_of(node) is not aten.mul or not isinstance(node.args[1], int | float | complex):
        return None
    seen.append(node)
    inner = _multiple(node.args[0], z, seen)
    return None if inner is None else inner * node.args[1]


def _descendant(z: Node, op: Any, steps: int) -> Any:
    """The first node with this op that a few steps from z lead to."""
    for user in z.users if steps else ():
        if found := user if op_of(user) is op else _descendant(user, op, steps - 1):
            return found
    return None


def _gabor(z: Node) -> tuple[list[Node], tuple[Any, ...]] | None:
    """exp(i omega z - |scale z|^2)."""
    last = _descendant(z, aten.exp, 4)
    terms = dict(summands(last.args[0])) if last else {}
    square: Any = terms.get(-1)
    squares = op_of(square) is aten.square or (op_of(square) is aten.pow and square.args[1] == 2)
    if not squares or 1 not in terms or op_of(square.args[0]) is not aten.abs:
        return None
    nodes = [last.args[0], square, square.args[0]]
    wave, scale = _multiple(terms[1], z, nodes), _multiple(square.args[0].args[0], z, nodes)
    if wave is None or scale is None or wave.real != 0:
        return None
    return [*nodes, last], ("gabor", (float(wave.imag), float(abs(scale))))


class _Growth:
    def __init__(self, program: Program, site: Site) -> None:
        self.program, self.site = program, site

    def advance(self, nodes: list[Node], count: int = 1) -> bool:
        """Take these nodes in, if nothing else reads them. The last ones become the results."""
        site, results = self.site, nodes[-count:]
        inner = {*site.results, *nodes} - {*results}
        closed = all({*nodes}.issuperset(node.users) for node in inner)
        fit = all(same_sizes(value(n).shape, value(site.results[0]).shape) for n in results)
        if not (closed and fit and all(map(self.program.is_pure, nodes))):
            return False
        if self.program.same_modes(site.place, *nodes):
            site.results = results
        return site.results is results

    def bias(self, index: int) -> bool:
        """One that is added to the result, or to its real or imaginary part."""
        site, result = self.site, self.site.results[index]
        total = only_user(result)
        others = [term for term in summands(total) if term != (1, result)]
        if len(summands(total)) != 2 or len(others) != 1:
            return False
        sign, bias = others[0]
        fits = value(total).dtype == value(result).dtype and site.product.takes_as_bias(value(bias))
        if not fits or not self.program.bring(bias, total, site.place):
            return False
        results = [total if each is result else each for each in site.results]
        grown = self.advance(results, len(results))
        site.biases += [Term(sign * (1, 1j)[index], bias, 0, total)] * grown
        return grown

    def join(self) -> bool:
        nodes = _join_of(*self.site.results) if len(self.site.results) == 2 else []
        return bool(nodes) and self.advance(nodes)

    def activation(self) -> None:
        for nodes, count, formula in self.formulas():
            if formula and None not in nodes and self.advance(nodes, count):
                self.site.activation = formula
                return

    def formulas(self) -> Any:
        """Each candidate: its nodes, how many of those are results, and its formula."""
        z = self.site.results[0]
        user = only_user(z)
        views = {op_of(view): view for view in z.users}
        split = [views[op] for op in (aten.real, aten.imag) if op in views]
        if len(parts := self.site.results if len(self.site.results) == 2 else split) == 2:
            re, im = map(only_user, parts)
            yield [*split, re, im], 2, _on_each_part(re) == _on_each_part(im) and _on_each_part(re)
        if not value(z).is_complex():
            return
        if op_of(user) in _OF_THE_WHOLE:
            yield [user], 1, (_OF_THE_WHOLE[op_of(user)], ())
        function = only_user(user) if op_of(user) is aten.view_as_real else None
        if function and op_of(only_user(function)) is aten.view_as_complex:
            yield [user, function, only_user(function)], 1, _on_each_part(function)
        if gabor := _gabor(z):
            yield gabor[0], 1, gabor[1]
        if aten.abs in views and aten.sgn in views:
            yield from self.modrelu(views[aten.abs], views[aten.sgn])

    def modrelu(self, modulus: Node, direction: Node) -> Any:
        """relu(|z| + b) sgn z."""
        total, last = only_user(modulus), only_user(direction)
        others = [term for term in summands(total) if term != (1, modulus)]
        if len(summands(total)) != 2 or [sign for sign, _ in others] != [1]:
            return
        rectified, b, product = only_user(total), others[0][1], self.site.product
        if op_of(rectified) is not aten.relu or op_of(last) is not aten.mul:
            return
        per_feature = product.kind[0] != "einsum" and product.takes_as_bias(value(b))
        fits = per_feature or same_sizes([value(b).numel()], [1])
        alike = (value(b).dtype, value(b).device) == (value(modulus).dtype, value(modulus).device)
        if fits and alike and self.program.bring(b, total, self.site.place):
            yield [modulus, direction, total, rectified, last], 1, ("modrelu", (), b)


def extend(program: Program, site: Site) -> None:
    if any(site.rest) or not same_sizes(
        value(site.results[0]).shape, value(site.product.node).shape
    ):
        return
    growth = _Growth(program, site)
    while any(map(growth.bias, range(len(site.results)))) or growth.join():
        pass
    growth.activation()
    growth.join()
