"""Times the routes and tiles of a product on this card, and keeps the winners for the rule."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from cplx_kernels._runtime.checks import ERROR_LIMITS
from cplx_kernels.gpu import library, replay, rule, winners
from cplx_kernels.gpu.devices import KernelError, device_at
from cplx_kernels.gpu.plan import Chip, make_plan
from cplx_kernels.gpu.problem import Product, described_product
from cplx_kernels.gpu.rounds import plan_route
from cplx_kernels.gpu.routes import LIBRARY, NARROW, WIDE, Route, Tile
from cplx_kernels.gpu.views import describe

#: Takes calls by name, and gives their times in seconds, which are NaN if they are void.
Timer = Callable[[dict[str, Callable[[], object]]], dict[str, float]]

DIRECT_TILES = [
    rule.SMALL,
    Tile(32, 32, 64, 4, 3),
    rule.MEDIUM,
    Tile(64, 128, 32, 8, 3),
    rule.LARGE,
]
STREAMED_TILES = [rule.MEDIUM, rule.LARGE, Tile(128, 128, 16, 8, 4), Tile(128, 128, 32, 8, 3)]
PACKED_TILES = [
    Tile(64, 128, 64, 4, 4),
    Tile(128, 64, 32, 8, 4),
    Tile(128, 64, 64, 8, 4),
    Tile(128, 128, 32, 8, 5),
    Tile(128, 128, 64, 8, 3),
    Tile(128, 256, 64, 8, 4),
]
#: Another route must be this much faster than the rule's, or the difference may be noise.
MARGIN = 1.03


class Trial(NamedTuple):
    route: Route
    #: Relative, against complex128.
    error: float
    #: None if the result was wrong, and so was not timed.
    seconds: float | None


class Sweep(NamedTuple):
    kind: str
    #: Every route that fits the card, that of the built-in rule first.
    trials: list[Trial]

    @property
    def winner(self) -> Trial | None:
        """None if no route was right, or if the machine was busy."""
        times = {
            trial: trial.seconds / (MARGIN if trial is self.trials[0] else 1)
            for trial in self.trials
            if trial.seconds is not None and not math.isnan(trial.seconds)
        }
        return min(times, key=times.__getitem__, default=None)


def candidates(product: Product, precision: str, chip: Chip) -> Iterator[Route]:
    """The routes that could win, whole and with K split to fill the chip."""
    work, routes = math.prod(product.sizes), []
    if min(product.sizes[1:3]) < 4 * rule.REUSES:
        routes += [Route("direct", WIDE[precision], tile) for tile in DIRECT_TILES]
    if work >= rule.PACKING_PAYS // 16:
        if rule.can_stream(product):
            routes += [Route("streamed", WIDE[precision], tile) for tile in STREAMED_TILES]
        # Random operands never need a redo, so they cannot speak for fp16 where the rule avoids it.
        packed = rule.packed(product, precision, chip)
        for tile in PACKED_TILES:
            depth = tile.depth if packed.scheme == NARROW[precision] else tile.depth // 2
            if precision != "highest" or tile.columns <= 128:  # three accumulators must fit
                routes.append(packed._replace(tile=tile._replace(depth=depth, tma=packed.tile.tma)))
    yield LIBRARY
    for route in routes:
        yield from (route._replace(slices=1), rule.sliced(route, product, chip))


def sweep(x: Tensor, w: Tensor, precision: str, forward: bool, timer: Timer) -> Sweep:
    """Check and time act(x @ w.mT + bias) if `forward`, or else x @ w.mH as in a gradient."""
    index, y = x.get_device(), x.new_empty((len(x), len(w)), dtype=torch.complex64)
    tensors = x, w, y.new_zeros(len(w)) if forward else None, None, y, None
    options = "relu" if forward else "identity", (), False, not forward
    device, product = device_at(index), described_product(*describe(tensors), *options)  # type: ignore[arg-type, call-arg]
    rows = slice(None, None, max(1, len(x) // 256))
    exact = x[rows].to(torch.complex128) @ (w.mT if forward else w.mH).to(torch.complex128)
    if forward:
        torch.view_as_real(exact).relu_()

    built_in = rule.choose(product, precision, device.chip._replace(winners={}))
    errors, calls = {}, dict[str, Callable[[], object]]()
    for route in dict.fromkeys([built_in, *candidates(product, precision, device.chip)]):
        call: Callable[[], object] = partial(library.product, *tensors, *options, precision)
        y.fill_(math.nan)
        try:
            if route != LIBRARY:
                plan = make_plan(plan_route, device.chip, product, route)
                call = partial(replay.Replay(plan, device), tensors, index)
            call()
        except KernelError:
            continue
        error = ((y[rows] - exact).norm() / exact.norm()).item()
        errors[route] = math.inf if y.isnan().any() else error
        # The limits are stated for 4096 terms. Rounding errors add up as the root of their number.
        if errors[route] <= ERROR_LIMITS[precision] * max(1, x.shape[1] / 4096) ** 0.5:
            calls[str(route)] = call
    seconds = timer(calls) if calls else {}
    trials = [Trial(route, error, seconds.get(str(route))) for route, error in errors.items()]
    return Sweep(rule.kind_of(product, precision), trials)


def keep(result: Sweep, index: int) -> None:
    """Store a sweep's winner beside the card's others. This process uses it at once."""
    device = device_at(index)
    if result.winner and device.folder:
        routes = {**winners.read(device.folder), result.kind: result.winner.route}
        winners.write(device.folder, routes)
        device.chip = device.chip._replace(winners=routes)
        replay.forget_plans()
