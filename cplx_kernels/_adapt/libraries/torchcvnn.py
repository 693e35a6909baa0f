"""torchcvnn. Its linear layers and convolutions are torch's own."""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.stages.norms import MIXES_SAMPLES, Batch
from cplx_kernels._adapt.stages.pointwise import (
    POINTS,
    KnownActivation,
    modrelu,
    pointwise,
    split_formula,
)
from cplx_kernels._adapt.stages.pools import adaptive, pool
from cplx_kernels._adapt.stages.products import pair
from cplx_kernels._adapt.stages.stage import Computed, Stage, refuse
from cplx_kernels._ops.pool import functions as pooling


class _BatchNorm(Batch):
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


def _average_pool(module: Any) -> Stage:
    """It pools the real view in three dimensions, with a window of one part."""
    if type(module.m) is not torch.nn.AvgPool3d:
        raise Unsafe(f"its part is a {type(module.m).__name__}")
    m: Any = module.m
    window = (m.kernel_size[:2], m.stride[:2], m.padding[:2], m.ceil_mode, m.count_include_pad)
    return pool(pooling.avg_pool2d, 2, (*window, m.divisor_override), True)


class _ModReLU(KnownActivation):
    """It gives relu(b) at 0, and its negative at -0, where ours gives 0."""

    def check_after(self, layer: Any) -> None:
        # With a bias, only cancellation gives 0, and there rounding picks the phase in any case.
        if layer.bias is None or layer.bias.is_meta or not layer.bias.detach().all():
            raise Unsafe("torchcvnn's modReLU is b at 0, ours is 0, and a zero bias lets 0 through")

    def __call__(self, module: Any) -> Stage:
        stage = pointwise(self.formula(module), module)

        def function(x: Tensor, _: Any) -> Tensor:
            at_zero = module.b.relu().copysign(x.real.detach()).to(x.dtype)
            return torch.where(x == 0, at_zero, stage.run(x, None, None))

        return Computed(function, lambda: torch.tensor([0, *POINTS]), contiguous=True)


LIBRARY = Library(
    "torchcvnn",
    "torchcvnn.nn.modules.",
    {
        "conv.ConvTranspose2d": lambda m: pair(m.m_real, m.m_imag, contiguous=True),
        "batchnorm._BatchNormNd": lambda m: _BatchNorm(m, contiguous=True),
        "normalization.LayerNorm": MIXES_SAMPLES,
        "normalization.RMSNorm": MIXES_SAMPLES,
        "activation.IndependentRealImag": KnownActivation(
            lambda m: split_formula(m.act_real, m.act_imag)
        ),
        "activation.zReLU": KnownActivation("zrelu"),
        "activation.Mod": KnownActivation("abs", contiguous=True),
        "activation.modReLU": _ModReLU(lambda m: modrelu(m.b)),
        "activation.Cardioid": KnownActivation("cardioid", contiguous=True),
        "pooling.AvgPool2d": _average_pool,
        "pooling.AdaptiveAvgPool2d": adaptive(2),
        "pooling.MaxPool2d": refuse("it reads the first sample's first channel for all others"),
    },
)
