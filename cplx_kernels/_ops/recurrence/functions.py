"""The linear recurrence."""

import math

from torch import Tensor

from cplx_kernels._ops.recurrence import definition, transforms
from cplx_kernels._ops.recurrence.checks import check_recurrence
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.routing import register, run
from cplx_kernels._runtime.tracing import traced_whole


def _as_sequences(t: Tensor, shape: list[int], dim: int) -> Tensor:
    """(groups, steps, channels), with size 1 wherever t is the same along all of one of those."""
    sizes, full, merged = [1] * (len(shape) - t.dim()) + list(t.shape), [], []
    for axes in slice(dim), slice(dim, dim + 1), slice(dim + 1, None):
        own = sizes[axes] if math.prod(sizes[axes]) == 1 else shape[axes]
        full += own
        merged.append(math.prod(own))
    return t.expand(full).reshape(merged)


@traced_whole
def linear_recurrence(
    a: Tensor, x: Tensor, initial: Tensor | None = None, *, dim: int = -2, reverse: bool = False
) -> Tensor:
    """Compute h[t] = a[t] h[t - 1] + x[t] along one axis, in one kernel.

    Args:
        a: the factors. They broadcast against x, so a (channels,) tensor is constant in time.
        x: the inputs, such as (batch, steps, channels). Either this or a may be real.
        initial: the state before the first step, or None for 0. It broadcasts to the shape of the
            result without `dim`.
        dim: the axis of time in the result.
        reverse: run from the last step to the first: h[t] = a[t] h[t + 1] + x[t].

    Returns:
        Every state: complex, with the shape that a and x broadcast to.

    Examples:
        >>> ck.linear_recurrence(torch.tensor(1j), torch.ones(3), dim=0)
        tensor([1.+0.j, 1.+1.j, 0.+1.j])
    """
    shape, dtype = check_recurrence(a, x, initial, dim)
    dim %= len(shape)
    groups, channels = math.prod(shape[:dim]), math.prod(shape[dim + 1 :])
    x = x.to(dtype).expand(shape).reshape(groups, shape[dim], channels)
    if initial is not None:
        initial = initial.to(dtype).expand(shape[:dim] + shape[dim + 1 :])
        initial = initial.reshape(groups, 1, channels)
    a = _as_sequences(a.to(dtype), shape, dim)
    if shape[dim] == 0:
        return (a * x).reshape(shape)
    return run("linear_recurrence", a, x, initial, reverse).reshape(shape)


register("linear_recurrence", definition.linear_recurrence, transforms.linear_recurrence)
backends.CALLBACKS.update(
    recurrence=definition.linear_recurrence, recurrence_pull_back=transforms.pull_back
)
