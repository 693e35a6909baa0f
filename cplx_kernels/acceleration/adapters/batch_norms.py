"""Batch norms. The libraries agree on the formula, and differ in the bookkeeping."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.norm.batch import normalize_batch
from cplx_kernels._ops.norm.checks import values_per_channel
from cplx_kernels.acceleration.adapters.products import parts
from cplx_kernels.acceleration.stage import Adapter, Stage, check_alike, sample
from cplx_kernels.interop.evidence import Unsafe


def near_eps(eps: float, *shape: int) -> list[tuple[Any, ...]]:
    """Correlated parts with a variance near eps, so that every convention shows."""
    x = sample(*shape)
    return [((x + 0.5j * x.real + 0.4) * 3 * max(eps, 1e-8) ** 0.5,)]


def _rank_of(module: Any) -> int:
    return {"1d": 2, "3d": 5}.get(type(module).__name__[-2:], 4)


def joined(pairs: Tensor | None, dim: int = 0) -> Tensor | None:
    return None if pairs is None else torch.complex(*pairs.unbind(dim))


def matrices(weight: Tensor | None) -> Tensor | None:
    """(2, 2, ...) as (..., 2, 2)."""
    return None if weight is None else weight.movedim((0, 1), (-2, -1))


def _counted(m: Any) -> float:
    """Counts a training step as torch does, and returns the batch's share of the statistics."""
    m.num_batches_tracked.add_(1)
    return 1 / float(m.num_batches_tracked) if m.momentum is None else m.momentum


@dataclass
class _Batch(Stage):
    """A subclass says how its library stores the affine map and the running statistics."""

    module: Any
    contiguous: bool = False
    fuses = True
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

    def probes(self) -> list[tuple[Any, ...]]:
        m = self.module
        return near_eps(m.eps, 9, m.num_features, *[2, 1, 1][: _rank_of(m) - 2])

    def takes(self, x: Tensor) -> bool:
        m = self.module
        if hasattr(m, "_check_input_dim"):
            m._check_input_dim(x)
        # A norm that stopped tracking after it was made keeps statistics, each library in its way.
        usual = m.track_running_stats == (m.running_mean is not None)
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


class _Torchcvnn(_Batch):
    correction = 1

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        return self.module.weight, self.module.bias

    def statistics(self) -> tuple[Any, Any]:
        return self.module.running_mean, self.module.running_var

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m = self.module
        torch.view_as_real(m.running_mean).lerp_(mean, m.momentum)
        m.running_var.lerp_(covariance * (count / (count - 1)), m.momentum)
        if not torch.compiler.is_compiling() and m.running_var.isnan().any():
            raise RuntimeError("the running statistics have diverged: they hold a NaN")


class _PartsFirst(_Batch):
    """complextorch and torchcomplex: (2, 2, C) matrices, and eps is stored."""

    adds_eps = False

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        return matrices(self.module.weight), joined(self.module.bias)

    def statistics(self) -> tuple[Any, Any]:
        return joined(self.module.running_mean), matrices(self.module.running_var)

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, _counted(self.module)
        m.running_mean.lerp_(mean.T, share)
        covariance = covariance + m.eps * torch.eye(2, device=mean.device)
        m.running_var.lerp_(covariance.permute(1, 2, 0), share)


class _ComplexPyTorch(_Batch):
    """Symmetric matrices as (C, 3): rr, ii, ri. eps is stored, and added again."""

    @staticmethod
    def _full(entries: Tensor) -> Tensor:
        rr, ii, ri = entries.unbind(1)
        return torch.stack([rr, ri, ri, ii], 1).unflatten(1, (2, 2))

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == _rank_of(self.module)

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        m = self.module
        return (self._full(m.weight), joined(m.bias, 1)) if m.affine else (None, None)

    def statistics(self) -> tuple[Any, Any]:
        return self.module.running_mean, self._full(self.module.running_covar)

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, _counted(self.module)
        torch.view_as_real(m.running_mean).lerp_(mean, share)
        rr, ri, _, ii = covariance.flatten(1).unbind(1)
        entries = torch.stack([rr + m.eps, ii + m.eps, ri], 1)
        m.running_covar.lerp_(entries * (count / (count - 1)), share)


@dataclass
class _Split(_Batch):
    """Two of torch's real norms. `module` is that of the real part."""

    imag: Any = None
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
            share = _counted(m)
            m.running_mean.lerp_(mean[:, part], share)
            m.running_var.lerp_(covariance[:, part, part] * (count / (count - 1)), share)


class _SplitInOne(_Batch):
    """torchcomplex with `naive=True`."""

    whiten = False

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        m = self.module
        return torch.stack(parts(m.weight), 1), torch.complex(*parts(m.bias))

    def statistics(self) -> tuple[Any, Any]:
        return joined(self.module.running_mean), self.module.running_var.T

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, _counted(self.module)
        m.running_mean.lerp_(mean.T, share)
        m.running_var.lerp_(covariance.diagonal(0, 1, 2).T * (count / (count - 1)), share)


def split_norm(real: Any, imag: Any, *, contiguous: bool = False) -> Stage:
    if type(real).forward is not _BatchNorm.forward:
        raise Unsafe(f"its part is a {type(real).__name__}, not a plain batch norm")
    check_alike(real, imag, "eps", "affine", "track_running_stats", "training")
    return _Split(real, contiguous, imag)


_CPT = "complexPyTorch.complexLayers."
_COMPLEXTORCH = "complextorch.nn.modules."
_TORCHCOMPLEX = "torchcomplex.nn.modules."

ADAPTERS: dict[str, Adapter] = {
    **{f"{_CPT}ComplexBatchNorm{n}d": _ComplexPyTorch for n in "12"},
    **{f"{_CPT}NaiveComplexBatchNorm{n}d": lambda m: split_norm(m.bn_r, m.bn_i) for n in "12"},
    _COMPLEXTORCH + "batchnorm._BatchNorm": _PartsFirst,
    _COMPLEXTORCH + "batchnorm._NaiveBatchNorm": lambda m: split_norm(m.bn_r, m.bn_i),
    _TORCHCOMPLEX + "batchnorm._BatchNorm": lambda m: (_SplitInOne if m.naive else _PartsFirst)(
        m, contiguous=True
    ),
    "torchcvnn.nn.modules.batchnorm._BatchNormNd": lambda m: _Torchcvnn(m, contiguous=True),
}
