"""Norms. The libraries agree on the formulas, and differ in the bookkeeping."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.stage import Computed, Stage, check_alike, refuse, sample
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.norm.batch import normalize_batch
from cplx_kernels._ops.norm.checks import values_per_channel
from cplx_kernels._ops.norm.functions import layer_norm


def _near_eps(eps: float, *shape: int) -> Tensor:
    """Correlated parts with a variance near eps, so that every convention shows."""
    x = sample(*shape)
    return (x + 0.5j * x.real + 0.4) * 3 * max(eps, 1e-8) ** 0.5


def rank_of(module: Any) -> int:
    return {"1d": 2, "3d": 5}.get(type(module).__name__[-2:], 4)


def joined(pairs: Tensor | None, dim: int = 0) -> Tensor | None:
    return None if pairs is None else torch.complex(*pairs.unbind(dim))


def matrices(weight: Tensor | None) -> Tensor | None:
    """(2, 2, ...) as (..., 2, 2)."""
    return None if weight is None else weight.movedim((0, 1), (-2, -1))


def counted(m: Any) -> float:
    """Counts a training step as torch does, and returns the batch's share of the statistics."""
    m.num_batches_tracked.add_(1)
    return 1 / float(m.num_batches_tracked) if m.momentum is None else m.momentum


@dataclass
class Batch(Stage):
    """A subclass says how its library stores the affine map and the running statistics."""

    module: Any
    contiguous: bool = False
    fuses = True
    copies_input = True
    whiten = True
    #: The batch is normalised with divisor n - correction.
    correction = 0
    #: Whether eps is added to the running covariance in evaluation.
    adds_eps = True

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        raise NotImplementedError

    def statistics(self) -> tuple[Any, Any]:
        raise NotImplementedError

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        """Given the batch's (C, 2) mean and (C, 2, 2) covariance, with divisor n and no eps."""
        raise NotImplementedError

    def probes(self) -> Probes:
        m = self.module
        return [(_near_eps(m.eps, 9, m.num_features, *[2, 1, 1][: rank_of(m) - 2]),)]

    def takes(self, x: Tensor) -> bool:
        m = self.module
        if hasattr(m, "_check_input_dim"):
            m._check_input_dim(x)
        # A norm that stopped tracking after it was made keeps statistics, each library in its way.
        usual = m.track_running_stats == (m.running_mean is not None)
        # Under torch.func, each library's way of updating them works or fails in its way too.
        if m.training and m.track_running_stats and torch._C._are_functorch_transforms_active():
            return False
        fits = x.dim() > 1 and x.shape[1] == m.num_features and values_per_channel(x) > 1
        return super().takes(x) and usual and fits

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        m = self.module
        stored = m.track_running_stats and not m.training
        y, moments = normalize_batch(
            x,
            *self.affine(),
            0.0 if stored and not self.adds_eps else m.eps,
            whiten=self.whiten,
            activation=activation,
            statistics=self.statistics() if stored else None,
            correction=self.correction,
        )
        if m.track_running_stats and m.training:
            with torch.no_grad():
                moments = moments.float()
                self.track(moments[:, 0], moments[:, 1:], values_per_channel(x))
        return y


class PartsFirst(Batch):
    """complextorch and torchcomplex: (2, 2, C) matrices, and eps is stored."""

    adds_eps = False

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        return matrices(self.module.weight), joined(self.module.bias)

    def statistics(self) -> tuple[Any, Any]:
        return joined(self.module.running_mean), matrices(self.module.running_var)

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, counted(self.module)
        m.running_mean.lerp_(mean.T, share)
        covariance = covariance + m.eps * torch.eye(2, device=mean.device)
        m.running_var.lerp_(covariance.permute(1, 2, 0), share)


@dataclass
class _Split(Batch):
    """Two of torch's real norms. `module` is that of the real part."""

    imag: Any = None
    copies_input = False
    whiten = False

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        real, imag = self.module, self.imag
        weight = torch.stack([real.weight, imag.weight], 1) if real.affine else None
        return weight, None if real.bias is None else torch.complex(real.bias, imag.bias)

    def statistics(self) -> tuple[Any, Any]:
        real, imag = self.module, self.imag
        mean = torch.complex(real.running_mean, imag.running_mean)
        return mean, torch.stack([real.running_var, imag.running_var], 1)

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        for part, m in enumerate((self.module, self.imag)):
            share = counted(m)
            m.running_mean.lerp_(mean[:, part], share)
            m.running_var.lerp_(covariance[:, part, part] * (count / (count - 1)), share)


def split_norm(real: Any, imag: Any, *, contiguous: bool = False) -> Stage:
    if type(real).forward is not _BatchNorm.forward:
        raise Unsafe(f"its part is a {type(real).__name__}, not a plain batch norm")
    check_alike(real, imag, "eps", "affine", "track_running_stats", "training")
    return _Split(real, contiguous, imag)


def per_sample(
    m: Any, function: Callable[[Tensor, Any], Tensor], *, contiguous: bool = False
) -> Stage:
    """A group norm, or a norm over the last axes."""
    grouped = "num_groups" in m.__dict__
    shape = (m.num_channels, 5) if grouped else tuple(m.normalized_shape)
    return Computed(
        function,
        lambda: _near_eps(m.eps, 3, *shape),
        lambda x: grouped or x.shape[1:][-len(shape) :] == shape,
        contiguous=contiguous,
        copies_input=True,
    )


def layer_norm_of(m: Any) -> Stage:
    def function(x: Tensor, _: Any) -> Tensor:
        return layer_norm(x, m.normalized_shape, matrices(m.weight), joined(m.bias), m.eps)

    return per_sample(m, function, contiguous=True)


MIXES_SAMPLES = refuse("it mixes the samples of a batch, which our norm of that name does not")
