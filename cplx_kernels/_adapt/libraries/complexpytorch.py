"""complexPyTorch."""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.libraries.library import Layout, Library
from cplx_kernels._adapt.stages.norms import Batch, counted, joined, rank_of, split_norm
from cplx_kernels._adapt.stages.pointwise import KnownActivation
from cplx_kernels._adapt.stages.pools import largest
from cplx_kernels._adapt.stages.products import pair
from cplx_kernels._adapt.stages.stage import refuse
from cplx_kernels._ops.pool import functions as pooling


class _BatchNorm(Batch):
    """Symmetric matrices as (C, 3): rr, ii, ri. eps is stored, and added again."""

    @staticmethod
    def _full(entries: Tensor) -> Tensor:
        rr, ii, ri = entries.unbind(1)
        return torch.stack([rr, ri, ri, ii], 1).unflatten(1, (2, 2))

    def takes(self, x: Tensor) -> bool:
        return super().takes(x) and x.dim() == rank_of(self.module)

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        m = self.module
        return (self._full(m.weight), joined(m.bias, 1)) if m.affine else (None, None)

    def statistics(self) -> tuple[Any, Any]:
        return self.module.running_mean, self._full(self.module.running_covar)

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, counted(self.module)
        torch.view_as_real(m.running_mean).lerp_(mean, share)
        rr, ri, _, ii = covariance.flatten(1).unbind(1)
        entries = torch.stack([rr + m.eps, ii + m.eps, ri], 1)
        m.running_covar.lerp_(entries * (count / (count - 1)), share)


def _max_pool(x: Tensor, *window: Any) -> Tensor:
    """It builds its result from a modulus and a phase, which pass no gradient at 0."""
    y = pooling.max_pool2d(x, *window)
    return y.masked_fill(y == 0, 0) if y.requires_grad else y


LIBRARY = Library(
    "complexPyTorch",
    "complexPyTorch.complexLayers.",
    {
        "ComplexLinear": lambda m: pair(m.fc_r, m.fc_i),
        "ComplexConv2d": lambda m: pair(m.conv_r, m.conv_i),
        "ComplexConvTranspose2d": lambda m: pair(m.conv_tran_r, m.conv_tran_i),
        **{f"ComplexBatchNorm{n}d": _BatchNorm for n in "12"},
        **{f"NaiveComplexBatchNorm{n}d": lambda m: split_norm(m.bn_r, m.bn_i) for n in "12"},
        "ComplexReLU": KnownActivation("relu"),
        "ComplexAvgPool2d": refuse("its own forward raises an error"),
        "ComplexMaxPool2d": largest(_max_pool, 2, "always"),
    },
    (Layout("ComplexLinear", ("fc_r.weight", "fc_i.weight"), ("fc_r.bias", "fc_i.bias"), 1 + 1j),),
)
