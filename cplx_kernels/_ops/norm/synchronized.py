"""Batch norm over the batches of all ranks of a process group."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, Unpacked
from cplx_kernels._ops.norm import batch, checks, definition
from cplx_kernels._ops.norm.dispatch import with_activation
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.routing import run, suits_kernels


class _Sum(torch.autograd.Function):
    """The sum over all ranks. Its gradient is the same sum, so it has derivatives of any order."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: Any) -> Tensor:
        ctx.group, total = group, tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=group)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Sum.apply(grad, ctx.group), None


def _on_kernels(x: Tensor) -> bool:
    """The kernels' results carry no gradient, so they serve only while none is being recorded."""
    return backends.binding is not None and suits_kernels(x) and not torch.is_grad_enabled()


def _shared_moments(x: Tensor, kind: str, group: Any) -> tuple[Tensor, int]:
    """The moments of all ranks' values together, and how many of those each channel has."""
    if _on_kernels(x):
        plain = None, None, None, "identity", (), None
        _, own = torch.ops.cplx_kernels._normalize(x, *plain, 0, kind, 0.0, False)
    else:
        own = definition.moments_of(x, 0, kind)
    # Each rank fills its own row, so the sum gathers them, in an order that never changes.
    rows = own.new_zeros(dist.get_world_size(group), own.numel() + 1)
    count = own.new_full((1,), checks.values_per_channel(x))
    rows[dist.get_rank(group)] = torch.cat([own.flatten(), count])
    rows = _Sum.apply(rows, group)
    counts, each = rows[:, -1].detach(), rows[:, :-1].unflatten(1, own.shape)
    total = int(counts.sum())
    shares = (counts / max(total, 1))[:, None, None, None]
    # Distances from one rank's mean are exact where all means are equal, however large they are.
    origin = each[counts.argmax(), :, :1]
    distances = each[:, :, :1] - origin
    shift = (shares * distances).sum(0)
    spread = (distances - shift).mT * (distances - shift)
    spread = spread if kind == "whiten" else spread.diagonal(0, 2, 3).diag_embed()
    return torch.cat([origin + shift, (shares * (each[:, :, 1:] + spread)).sum(0)], 1), total


class _Normalize(torch.autograd.Function):
    """A norm with shared moments. The gradient of x needs sums over all ranks too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *rest: Any) -> Tensor:
        moments, weight, bias, name, constants, parameter, kind, eps, ctx.total, ctx.group = rest
        ctx.save_for_backward(x, moments, weight, bias, parameter)
        ctx.options = name, constants, kind, eps
        return run("normalize", x, *rest[:6], 0, kind, eps)[0]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, moments, weight, bias, parameter = ctx.saved_tensors
        name, constants, kind, eps = ctx.options
        if torch.is_grad_enabled():
            moments, _ = _shared_moments(x, kind, ctx.group)

        def pull_back(averages: Tensor | None) -> Any:
            given = x, moments, weight, bias, name, constants, parameter, 0, kind, eps, grad
            if not _on_kernels(x):
                return definition.pull_back(*given, averages)
            op = torch.ops.cplx_kernels._normalize_backward
            return op(*given, averages, averages is not None)

        dx, dweight, dbias, dparameter = pull_back(None)
        if ctx.needs_input_grad[0]:
            sums = torch.cat([torch.view_as_real(dbias)[..., None], dweight], 2)
            sums = (sums if weight is None else weight.mT @ sums).to(moments.dtype)
            sums = _Sum.apply(torch.cat([sums[:, None, :, 0], sums[..., 1:]], 1), ctx.group)
            dx = pull_back(sums / max(ctx.total, 1))[0]
        found = dx, None, dweight, dbias, None, None, dparameter, *[None] * 4
        needed = ctx.needs_input_grad
        return tuple(each if need else None for each, need in zip(found, needed, strict=True))


@torch._disable_dynamo
def synchronized_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    momentum: float | Tensor,
    eps: float,
    group: Any,
    *,
    whiten: bool,
    activation: ActivationLike,
) -> Tensor:
    """`batch_norm` in training, with the statistics of all ranks' inputs. Some may be empty."""
    x, kind = checks.complex_input(input), checks.kind_of(whiten)
    weight = checks.checked_affine(x, weight, bias, eps, whiten)
    checks.check_running(x, running_mean, running_var, whiten)
    with torch.no_grad():
        moments, total = _shared_moments(x.detach(), kind, group)
    checks.check_batch(total, x)

    def norm(fused: Unpacked) -> tuple[Tensor, None]:
        name, constants, parameter = fused
        if parameter is not None:
            parameter = checks.for_each_feature(name, parameter, x, 1)
        operands = x, moments, weight, bias, name, constants, parameter
        return _Normalize.apply(*operands, kind, eps, total, group), None

    y, _ = with_activation(activation, 1, norm)
    if running_mean is not None and running_var is not None:
        batch.update_running(running_mean, running_var, moments, total, momentum)
    return y
