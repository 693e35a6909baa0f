"""Finds two real sums of products that are the parts of one complex product.

Each sum is expanded into terms P(x, w), with P bilinear. The two are parts of a complex product if

    re = p P(a, c) + q P(b, d),    im = r P(a, d) + s P(b, c),    and p q = -r s,

for then re + i im = P(a - i (q / r) b, p c + i r d). That covers every order and conjugation.
Gauss's three products come to the same, once the sums in their operands are expanded too.
"""

import operator
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import permutations
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import guard_or_false

from cplx_kernels._graph.nodes import arguments
from cplx_kernels._graph.raising.program import Program, op_of, value
from cplx_kernels._graph.raising.sites import Product, Site, Term, product_at
from cplx_kernels._runtime.tracing import hint

aten = torch.ops.aten


class Operand(NamedTuple):
    """A part of x or of the weight."""

    node: Node
    reader: Node
    #: Where both parts were stacked as one batch: the op and arguments that take this one out.
    piece: tuple[Any, ...] = ()


class Sum(NamedTuple):
    #: Each with its sign, and the piece of its batch that is meant.
    products: list[tuple[int, Product, tuple[Any, ...]]]
    others: list[Term]
    nodes: set[Node]


class Pair(NamedTuple):
    site: Site
    #: The parts of x and of the weight, and the signs to give them.
    x: tuple[Operand, Operand, int, int]
    weight: tuple[Operand, Operand, int, int]
    products: int


def summands(node: Any) -> list[tuple[int, Node]]:
    """The signed operands of a sum, a difference or a negation of tensors."""
    op = op_of(node)
    if op is aten.neg or (op is aten.mul and node.args[1] == -1):
        return [(-1, node.args[0])]
    if op in (aten.add, aten.sub) and arguments(node)["alpha"] in (1, -1):
        sign = int(arguments(node)["alpha"]) * (1 if op is aten.add else -1)
        if all(isinstance(each, torch.Tensor) for each in value(node.args[:2])):
            return [(1, node.args[0]), (sign, node.args[1])]
    return []


def _alike(a: Node, b: Node) -> bool:
    x, y = value(a), value(b)
    if (x.dtype, x.device, *map(hint, x.shape)) != (y.dtype, y.device, *map(hint, y.shape)):
        return False
    # The halves of a dynamic axis are alike only if it is even, so this may add a guard.
    return all(guard_or_false(i == j) for i, j in zip(x.shape, y.shape, strict=True))


def _piece_of_a_batch(node: Any) -> tuple[Product, tuple[Any, ...], set[Node]] | None:
    """The product of which this node is some samples, as in `conv(cat([re, im])).chunk(2)[0]`."""
    view, item = (node.args[0], node.args[1:]) if node.target is operator.getitem else (node, ())
    if op_of(view) not in (aten.select, aten.slice, aten.chunk, aten.unbind):
        return None
    product = product_at(view.args[0])
    if product is None or product.kind[0] not in ("linear", "convolution"):
        return None
    batched = value(product.node).dim() > -product.features + (
        op_of(view) in (aten.select, aten.unbind) and product.kind[0] == "linear"
    )
    if not batched or arguments(view)["dim"] != 0 or len(view.all_input_nodes) > 1:
        return None
    return product, (view.target, view.args[1:], item), {node, view, product.node}


class _Finder:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.sums: dict[Node, Sum] = {}

    def visit(self, node: Node) -> None:
        """Describe a node as a sum of at most three products, and other summands."""
        result = value(node)
        if getattr(result, "dtype", None) not in (torch.float32, torch.float64):
            return
        if product := product_at(node):
            self.sums[node] = Sum([(1, product, ())], [], {node})
        elif self.program.is_pure(node) and (piece := _piece_of_a_batch(node)):
            self.sums[node] = Sum([(1, *piece[:2])], [], piece[2])
        elif any(term in self.sums for _, term in summands(node)):
            total = Sum([], [], {node})
            for sign, term in summands(node):
                if (
                    term in self.sums
                    and _alike(term, node)
                    and not self.program.writers(term, node)
                ):
                    inner = self.sums[term]
                    total.products.extend((sign * s, p, piece) for s, p, piece in inner.products)
                    total.others.extend(t._replace(factor=sign * t.factor) for t in inner.others)
                    total.nodes.update(inner.nodes)
                else:
                    total.others.append(Term(sign, term, 0, node))
            if 0 < len(total.products) <= 3 and len(total.others) <= 4:
                self.sums[node] = total

    def key(self, operand: Operand) -> Hashable:
        return self.program.read(operand.node, operand.reader), repr(operand.piece)

    def unsigned(self, operand: Operand) -> tuple[int, Operand]:
        terms = self.expanded(operand)
        return terms[0] if len(terms) == 1 else (1, operand)

    def expanded(self, operand: Operand) -> list[tuple[int, Operand]]:
        node = operand.node
        terms = summands(node) if self.program.is_pure(node) else []
        if self.program.writers(node, operand.reader) or not all(_alike(t, node) for _, t in terms):
            return []
        inner = [(sign, self.unsigned(Operand(term, node, operand.piece))) for sign, term in terms]
        return [(sign * again, each) for sign, (again, each) in inner]

    def in_two_parts(self, given: list[Operand]) -> tuple[list[Counter[Any]], dict[Any, Operand]]:
        """Each operand as a signed sum of parts, and those parts. There should be two."""
        forms = [[self.unsigned(operand)] for operand in given]
        if len({self.key(form[0][1]) for form in forms}) > 2:
            within = {self.key(part) for form in forms for _, part in self.expanded(form[0][1])}
            for index, ((sign, operand),) in enumerate(list(forms)):
                if self.key(operand) not in within and (terms := self.expanded(operand)):
                    forms[index] = [(sign * again, part) for again, part in terms]
        counts: list[Counter[Any]] = [Counter() for _ in forms]
        parts: dict[Any, Operand] = {}
        for count, form in zip(counts, forms, strict=True):
            for sign, part in form:
                count[self.key(part)] += sign
                parts.setdefault(self.key(part), part)
        return counts, parts

    def matches(self, re: Node, im: Node) -> Iterator[Pair]:
        """Each way to read the two as one complex product."""
        both = [(row, *term) for row, n in enumerate((re, im)) for term in self.sums[n].products]
        xs, x = self.in_two_parts([Operand(p.x, p.node, piece) for _, _, p, piece in both])
        ws, w = self.in_two_parts([Operand(p.weight, p.node) for _, _, p, _ in both])
        if len(x) != 2 or len(w) != 2 or len({p.kind for _, _, p, _ in both}) > 1:
            return
        if not all(_alike(*(part.node for part in parts.values())) for parts in (x, w)):
            return
        total: Counter[Any] = Counter()
        for (row, sign, _, _), in_x, in_w in zip(both, xs, ws, strict=True):
            for i in in_x:
                for j in in_w:
                    total[row, i, j] += sign * in_x[i] * in_w[j]
        for a, b in permutations(x):
            for c, d in permutations(w):
                p, q, r, s = total[0, a, c], total[0, b, d], total[1, a, d], total[1, b, c]
                units = abs(p * q * r * s) == 1 and sum(map(abs, total.values())) == 4
                if units and p * q == -r * s:
                    count = len({(product.node, repr(piece)) for _, _, product, piece in both})
                    yield Pair(
                        self.site(re, im), (x[a], x[b], 1, -q * r), (w[c], w[d], p, r), count
                    )

    def site(self, re: Node, im: Node) -> Site:
        site = Site(self.sums[re].products[0][1], min(re, im), [re, im], [])
        for unit, node, rest in zip((1, 1j), (re, im), site.rest, strict=True):
            for sign, product, _ in self.sums[node].products:
                site.biases += product.own_bias(sign * unit)
            for term in self.sums[node].others:
                if (
                    site.product.takes_as_bias(value(term.tensor))
                    and not self.sums[node].products[0][2]
                ):
                    site.biases.append(term._replace(factor=term.factor * unit))
                else:
                    rest.append(term)
        return site

    def is_closed(self, re: Node, im: Node) -> bool:
        """Whether the real products would all go, and ran under the same modes."""
        nodes = self.sums[re].nodes | self.sums[im].nodes
        inner = nodes - {re, im}
        if re in self.sums[im].nodes or im in self.sums[re].nodes or not _alike(re, im):
            return False
        return all(nodes.issuperset(n.users) for n in inner) and self.program.same_modes(*nodes)


def _plainness(pair: Pair) -> int:
    """How nearly a reading is the one that the author had in mind, which spares copies."""
    re, im = pair.site.results
    joins = any(tuple(user.all_input_nodes) == (re, im) for user in re.users)
    splits = sum(op_of(parts[0].node) is aten.real for parts in (pair.x, pair.weight))
    return 16 * joins + 4 * splits + 2 * (re < im) + sum(pair.x[2:] + pair.weight[2:])


def pairs_in(program: Program) -> Iterator[Pair]:
    """The caller may replace each pair before it asks for the next."""
    finder, waiting = _Finder(program), defaultdict[Hashable, list[Node]](list)
    for node in list(program.graph.nodes):
        if node._erased:
            continue
        finder.visit(node)
        if node not in finder.sums or len(finder.sums[node].products) < 2:
            continue
        candidates = waiting[finder.sums[node].products[0][1].kind]
        for other in candidates[:-9:-1]:
            if not other._erased and finder.is_closed(other, node):
                found = [*finder.matches(other, node), *finder.matches(node, other)]
                if found:
                    yield max(found, key=_plainness)
                    break
        candidates.append(node)
