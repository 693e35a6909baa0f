"""Plans of the norms. x, y and their gradients are (N, C, ...), dense in one memory format."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from cplx_kernels._runtime.backends import CALLBACKS
from cplx_kernels.gpu import probes, replay
from cplx_kernels.gpu.kernels.formulas import derivative, formula
from cplx_kernels.gpu.kernels.norm import rows, tiles, totals
from cplx_kernels.gpu.kernels.norm.steps import unchanged
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.views import View

#: Enough warps on each processor to hide the latency of memory.
_WARPS = 64
#: The most terms that a thread adds up in float32, one after another.
_MOST_STEPS = 256


class _Norm(NamedTuple):
    x: View
    moments: View
    weight: View | None
    bias: View | None
    parameter: View | None
    activation: str
    constants: tuple[float, ...]
    groups: int
    kind: str
    eps: float

    @property
    def by_rows(self) -> bool:
        return self.groups > 0 and math.prod(self.x.shape[2:]) == 1

    def channel_arguments(self) -> dict[str, Any]:
        c0, c1 = (*self.constants, 0.0, 0.0)[:2]
        stride = self.parameter.strides[0] if self.parameter else 0
        learnt = {"parameter": self.parameter, "parameter_step": stride, "c0": c0, "c1": c1}
        return {"weight": self.weight, "bias": self.bias, **learnt}

    def derivative_arguments(self) -> dict[str, Any]:
        row = CALLBACKS["activation_row"](self.activation)
        saved = formula(self.activation if row.saves_output else "identity")
        return {
            "SAVED": saved,
            "DERIVATIVE": derivative(self.activation) if row.pullback else unchanged,
        }


def _width(size: int, choices: tuple[int, ...]) -> int:
    """The narrowest tile that covers an axis, or else the widest. Each choice is a compilation."""
    return next((width for width in choices if width >= size), choices[-1])


def _ragged(width: int, widest: int) -> int:
    """An even size for which a tile of this width is chosen."""
    return width + 2 if width == widest else width - 2


def _span(plan: Plan, steps: int, warps: int) -> int:
    """How many of `steps` a program takes, if one program for all would give so many warps."""
    return min(_MOST_STEPS, cdiv(steps, cdiv(_WARPS * plan.chip.processors, warps)))


def _tile(channels: int, pixels: int, last: bool) -> tuple[int, int, int]:
    """Channels, pixels and warps. A thread sees one channel, and so holds few coefficients."""
    if last:
        width = _width(channels, (4, 16, 32))
        return width, 1024 // width, 8
    return (1, 256, 2) if pixels > 64 else (1, 64, 1) if pixels > 16 else (2, 16, 1)


class _Tiles:
    """How a batch norm or a group norm is cut; `kernels/norm/tiles.py` explains the terms."""

    def __init__(self, plan: Plan, norm: _Norm) -> None:
        samples, channels = norm.x.shape[:2]
        pixels, self.plan, self.norm = math.prod(norm.x.shape[2:]), plan, norm
        last = pixels == 1 or (channels > 1 and norm.x.strides[1] == 1)
        if not norm.groups and (last or channels == 1):
            samples, pixels = 1, samples * pixels
        owners, group_size = (samples, channels // norm.groups) if norm.groups else (1, 1)
        across, along, self.warps = _tile(channels, pixels, last)
        steps, strips = samples // owners * cdiv(pixels, along), cdiv(channels, across)
        span = _span(plan, steps, owners * strips * self.warps)
        self.rows = owners * cdiv(steps, span)
        self.programs = self.rows * strips
        #: A shape that gets the same tile and leaves its last ones part empty, and its format.
        small = (_ragged(across, 32), along + 3) if last else (6, _ragged(along, 256))
        self.small = (3, *small), last
        self.table = plan.empty((norm.moments.shape[0], 10), torch.float64)
        self._pixels = {"pixels": pixels, "x_channel": 1 if last else pixels}
        self._of_sets: dict[str, Any] = {
            "channels": channels,
            "group_size": group_size,
            "bands": cdiv(steps, span),
        }
        self._of_sets["count"] = samples // owners * pixels * group_size
        self._of_passes: dict[str, Any] = {
            "channels": channels,
            "pixels": pixels,
            "group_size": group_size,
            "steps": steps,
        }
        self._of_passes |= {"span": span, "CHANNELS": across, "PIXELS": along}
        self._of_passes["PIXEL_AXIS"] = int(not last)

    def add_pass(self, kernel: Any, **arguments: Any) -> None:
        self.plan.launch(
            kernel, self.programs, warps=self.warps, x=self.norm.x, **self._of_passes, **arguments
        )

    def for_each_set(self, kernel: Any, **arguments: Any) -> None:
        arguments |= {"table": self.table, "TERMS": 64, "KIND": self.norm.kind}
        self.plan.launch(kernel, self.table.shape[0], warps=1, **self._of_sets, **arguments)

    def add_whitening(self, sums: View | None) -> None:
        given = {"x": self.norm.x, "moments": self.norm.moments, "eps": self.norm.eps, "sums": sums}
        self.for_each_set(totals.norm_whitening, **given, **self._pixels)


def _row_arguments(norm: _Norm) -> dict[str, Any]:
    length = norm.x.shape[1] // norm.groups
    columns = _width(length, (16, 64, 256))
    return {
        **dict(x=norm.x, moments=norm.moments, eps=norm.eps, **norm.channel_arguments()),
        **{"samples": norm.x.shape[0], "groups": norm.groups, "length": length},
        **{"ROWS": 512 // columns, "COLUMNS": columns, "KIND": norm.kind},
    }


def _small_rows(shared: dict[str, Any], groups: int) -> tuple[tuple[int, int], bool]:
    return (shared["ROWS"] + 3, min(groups, 2) * _ragged(shared["COLUMNS"], 256)), False


def plan_forward(plan: Plan, x: View, y: View | None, *rest: Any) -> None:
    norm, measure, sums = _Norm(x, *rest[:-1]), rest[-1], None
    activation = formula(norm.activation)
    if norm.by_rows:
        shared = _row_arguments(norm)
        programs = cdiv(x.shape[0], shared["ROWS"]) * norm.groups
        own = {"all_registers": True, "y": y, "MEASURE": measure, "ACTIVATION": activation}
        plan.launch(rows.norm_rows, programs, warps=8, **shared, **own)
        small: Any = _small_rows(shared, norm.groups)
    else:
        cut = _Tiles(plan, norm)
        if measure:
            sums = plan.empty((cut.rows, 5, x.shape[1]), torch.float64)
            cut.add_pass(tiles.norm_measure, sums=sums, KIND=norm.kind)
        cut.add_whitening(sums)
        if y:
            channels = norm.channel_arguments()
            cut.add_pass(tiles.norm_apply, y=y, table=cut.table, ACTIVATION=activation, **channels)
        small = cut.small
    plan.probe = partial(probes.norm, plan_forward, small, norm, (y,), measure)


def plan_backward(
    plan: Plan,
    x: View,
    grad: View,
    averages: View | None,
    dx: View | None,
    dweight: View,
    dbias: View,
    dparameter: View | None,
    *rest: Any,
) -> None:
    norm, channels = _Norm(x, *rest), x.shape[1]
    shared = {"grad": grad, **norm.derivative_arguments()}
    if norm.by_rows:
        shared |= _row_arguments(norm)
        span = shared["ROWS"] * _span(plan, cdiv(x.shape[0], shared["ROWS"]), 8 * norm.groups)
        sums = plan.empty((cdiv(x.shape[0], span), 8, channels), torch.float32)
        own = {"all_registers": True, "dx": dx, "sums": sums, "averages": averages, "span": span}
        plan.launch(rows.norm_rows_backward, sums.shape[0] * norm.groups, warps=8, **shared, **own)
        small: Any = _small_rows(shared, norm.groups)
    else:
        cut = _Tiles(plan, norm)
        small, sums = cut.small, plan.empty((cut.rows, 8, channels), torch.float32)
        shared |= {"table": cut.table, **norm.channel_arguments()}
        cut.add_whitening(None)
        cut.add_pass(tiles.norm_pull_back, dx=None, sums=sums, **shared)
        if dx:
            cut.for_each_set(totals.norm_slopes, sums=sums, averages=averages, weight=norm.weight)
            cut.add_pass(tiles.norm_pull_back, dx=dx, sums=None, **shared)
    plan.launch(
        totals.norm_parameters,
        cdiv(channels, 8),
        warps=8,
        sums=sums,
        dweight=dweight,
        dbias=dbias,
        dparameter=dparameter,
        channels=channels,
        rows=sums.shape[0],
        ROWS=64,
        COLUMNS=8,
    )
    more = grad, averages, dx, dweight, dbias, dparameter
    plan.probe = partial(probes.norm, plan_backward, small, norm, more, None)


def _run(
    planner: Any,
    more: tuple[Tensor | None, ...],
    x: Tensor,
    moments: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    activation: str,
    constants: Sequence[float],
    parameter: Tensor | None,
    *options: Any,
) -> bool:
    tensors = x, *more, moments, weight, bias, parameter
    return replay.run(planner, tensors, (activation, tuple(constants), *options))


def normalize(*arguments: Any) -> bool:
    """The arguments of `definition.normalize`, whether to write the moments, and y or None."""
    return _run(plan_forward, arguments[11:], *arguments[:11])


def normalize_backward(*arguments: Any) -> bool:
    """The arguments of `definition.pull_back`, then its results to write. dx may be None."""
    return _run(plan_backward, arguments[10:], *arguments[:10])
