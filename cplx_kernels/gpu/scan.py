"""The linear recurrence."""

from dataclasses import replace
from functools import partial

from torch import Tensor

from cplx_kernels.gpu import probes, replay
from cplx_kernels.gpu.kernels.recurrence import recurrence_scan
from cplx_kernels.gpu.plan import Plan, cdiv
from cplx_kernels.gpu.views import View, strided


def _broadcasting(view: View | None) -> View | None:
    if view is None:
        return None
    strides = (0 if n == 1 else stride for n, stride in zip(view.shape, view.strides, strict=True))
    return replace(view, strides=tuple(strides))


def plan_recurrence(
    plan: Plan, a: View, x: View, initial: View | None, h: View, reverse: bool
) -> None:
    groups, steps, channels = h.shape
    # A block is wide where channels lie together, and else long.
    across, along = (16, 32) if channels >= 8 else (1, 512)
    operands = {"a": a, "x": x, "initial": initial}
    plan.launch(
        recurrence_scan,
        groups * cdiv(channels, across),
        warps=4,
        **{
            key: value
            for name, view in operands.items()
            for key, value in strided(name, _broadcasting(view), "group step channel").items()
        },
        h=h,
        steps=steps,
        channels=channels,
        REVERSE=reverse,
        STEPS=along,
        CHANNELS=across,
    )
    shape = along + 3, across + 1
    plan.probe = partial(probes.recurrence, plan_recurrence, shape, initial, h, reverse)


def recurrence(a: Tensor, x: Tensor, initial: Tensor | None, h: Tensor, reverse: bool) -> bool:
    """Write h[:, t] = a[:, t] h[:, t - 1] + x[:, t], for tensors of (groups, steps, channels)."""
    return replay.run(plan_recurrence, (a, x, initial, h), (reverse,))
