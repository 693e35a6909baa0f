"""Batch norm over the batches of all ranks of a process group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, Unpacked
from cplx_kernels._ops.norm import batch, checks, definition
from cplx_kernels._ops.norm.dispatch import with_activation
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.routing import run, suits_kernels
from cplx_kernels._runtime.transformable import Tensors, Transformable


@dataclass
class _Sum(Transformable):
    """The sum over all ranks. Its gradient is the same sum, so it has derivatives of any order."""

    group: Any

    def forward(self, *inputs: Tensor) -> Tensor:
        total = inputs[0].clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total, group=self.group)
        return total

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        return self(grad)


def _on_kernels(x: Tensor) -> bool:
    """The kernels' results carry no gradient, so they serve only while none is being recorded."""
    return backends.binding is not None and suits_kernels(x) and not torch.is_grad_enabled()


def _shared_moments(x: Tensor, kind: str, group: Any) -> tuple[Tensor, Tensor]:
    """The moments of all ranks' values together, and how many of those each channel has.

    No number is read on the host, so a CUDA graph can capture it.
    """
    if _on_kernels(x):
        plain = None, None, None, "identity", (), None
        _, own = torch.ops.cplx_kernels._normalize(x, *plain, 0, kind, 0.0, False)
    else:
        own = definition.moments_of(x, 0, kind)
    # Each rank fills its own row, so the sum gathers them, in an order that never changes.
    rows = own.new_zeros(dist.get_world_size(group), own.numel() + 1)
    count = own.new_full((1,), checks.values_per_channel(x))
    rows[dist.get_rank(group)] = torch.cat([own.flatten(), count])
    rows = _Sum(group)(rows)
    counts, each = rows[:, -1].detach(), rows[:, :-1].unflatten(1, own.shape)
    total = counts.sum()
    shares = (counts / total.clamp(min=1))[:, None, None, None]
    # Distances from one rank's mean are exact where all means are equal, however large they are.
    origin = each.index_select(0, counts.argmax(0, keepdim=True))[0, :, :1]
    distances = each[:, :, :1] - origin
    shift = (shares * distances).sum(0)
    spread = (distances - shift).mT * (distances - shift)
    spread = spread if kind == "whiten" else spread.diagonal(0, 2, 3).diag_embed()
    return torch.cat([origin + shift, (shares * (each[:, :, 1:] + spread)).sum(0)], 1), total


@dataclass
class _Normalize(Transformable):
    """A norm of x, moments, weight, bias and parameter. x's gradient needs all ranks' sums too."""

    activation: tuple[str, tuple[float, ...]]
    kind: str
    eps: float
    total: Tensor
    group: Any

    def _arguments(self, tensors: Tensors) -> tuple[Any, ...]:
        return *tensors[:4], *self.activation, tensors[4], 0, self.kind, self.eps

    def forward(self, *inputs: Any) -> Tensor:
        return run("normalize", *self._arguments(inputs))[0]

    def pull_all(self, saved: Tensors, grad: Tensor, needed: Sequence[bool]) -> Tensors:
        x, moments, weight, *rest = saved
        if torch.is_grad_enabled():
            moments, _ = _shared_moments(x, self.kind, self.group)

        def pull_back(averages: Tensor, for_input: bool) -> Any:
            given: Any = *self._arguments([x, moments, weight, *rest]), grad, averages
            if not _on_kernels(x):
                return definition.pull_back(*given)
            return torch.ops.cplx_kernels._normalize_backward(*given, for_input)

        dx, dweight, dbias, dparameter = pull_back(torch.zeros_like(moments), False)
        if needed[0]:
            sums = torch.cat([torch.view_as_real(dbias)[..., None], dweight], 2)
            sums = (sums if weight is None else weight.mT @ sums).to(moments.dtype)
            sums = _Sum(self.group)(torch.cat([sums[:, None, :, 0], sums[..., 1:]], 1))
            dx = pull_back(sums / self.total.clamp(min=1), True)[0]
        found = dx, None, dweight, dbias, dparameter
        return [each if need else None for each, need in zip(found, needed, strict=True)]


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
    if x.is_cpu:
        checks.check_batch(int(total), x)

    def norm(fused: Unpacked) -> tuple[Tensor, None]:
        name, constants, parameter = fused
        if parameter is not None:
            parameter = checks.for_each_feature(name, parameter, x, 1)
        function = _Normalize((name, constants), kind, eps, total, group)
        return function(x, moments, weight, bias, parameter), None

    y, _ = with_activation(activation, 1, norm)
    if running_mean is not None and running_var is not None:
        # With no values, or one, there is no variance to learn from.
        count, share = total.clamp(min=2), (total > 1).to(running_var.dtype) * momentum
        batch.update_running(running_mean, running_var, moments, count, share)
    return y
