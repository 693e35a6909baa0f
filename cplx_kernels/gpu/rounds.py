"""Cutting a product, so that no sum runs too long and the workspace stays bounded."""

import itertools
import math

import torch

from cplx_kernels.gpu.launches import add_slices, multiply
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.problem import Output, Product
from cplx_kernels.gpu.routes import Route
from cplx_kernels.gpu.views import View

#: Complex elements of one operand that are packed at a time, and of partial sums that are kept.
PANEL = 2**25
_MOST_SLICES = 1024


def longest_run(product: Product, route: Route) -> int:
    """The most terms that one program may sum.

    Equal terms round the same way at each addition. At "highest" a block of terms costs up to
    2^-24 of the sum, so 256 blocks stay within 1e-5. In the other schemes the sums stay in the
    tensor cores, which round toward zero, and 16384 terms stay within 3e-4.
    """
    exact = route.scheme in ("3xtf32", "3xfp16", "fp32")
    return 256 * route.tile.depth // product.form.depth if exact else 16384


def _steps(size: int, most: int) -> list[slice]:
    """Cut an axis into nearly equal parts, of at most `most` each."""
    step = cdiv(size, cdiv(size, max(most, 1)))
    if 256 * cdiv(step, 256) <= most:
        step = 256 * cdiv(step, 256)  # whole tiles
    return [slice(start, start + step) for start in range(0, size, step)]


def _plain_sums(partial: View) -> Output:
    slices, groups, m, n = partial.shape
    activation = "identity" if partial.dtype.is_complex else "real"
    return Output(partial.reshaped(slices * groups, m, n), activation=activation)


def _in_rounds(plan: Plan, product: Product, route: Route, depth: int, panel: int) -> None:
    """Take at most `depth` terms a round. Slot 0 of the partial sums carries the total onward."""
    groups, m, n, k = product.sizes
    run = longest_run(product, route)
    if route.slices == 1 and k <= min(depth, run):
        return multiply(plan, product, route)
    # The route's slices fill the chip once, so more of them come in multiples of that.
    room = min(_MOST_SLICES, panel // (groups * m * n)) // route.slices
    slices = route.slices * max(1, min(cdiv(depth, run * route.slices), room))
    rounds = _steps(k, min(depth, slices * run))
    carried = int(len(rounds) > 1)
    dtype = torch.float32 if product.form[:2] == (1, 1) else torch.complex64
    with plan.scope():
        partial = plan.empty((slices + carried, groups, m, n), dtype)
        for terms in rounds:
            part = product.cut(terms=terms)._replace(out=_plain_sums(partial[carried:]))
            multiply(plan, part, route._replace(slices=slices))
            add_slices(
                plan,
                partial[carried:] if terms is rounds[0] else partial,
                product.out if terms is rounds[-1] else _plain_sums(partial[:1]),
            )


def plan_route(plan: Plan, product: Product, route: Route, panel: int = PANEL) -> None:
    """Multiply, with at most `panel` elements of each operand packed at any time."""
    groups, m, n, k = product.sizes
    packed_rows = {"direct": 0, "streamed": n, "packed": max(m, n)}[route.kind]
    if groups * packed_rows * k <= panel:
        return _in_rounds(plan, product, route, k, panel)
    # K is cut last, since that costs a pass over the output for each round.
    depth = min(k, max(panel // packed_rows, math.isqrt(2 * panel)))
    most = panel // depth
    for some, columns, rows in itertools.product(
        _steps(groups, most // packed_rows),
        _steps(n, most),
        _steps(m, most if route.kind == "packed" else m),
    ):
        _in_rounds(plan, product.cut(some, rows, columns), route, depth, panel)
