"""torchcvnn. Its linear layers and convolutions are torch's own."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.evidence import Unsafe
from cplx_kernels._adapt.libraries.library import Library
from cplx_kernels._adapt.probe import Probes
from cplx_kernels._adapt.stages.norms import MIXES_SAMPLES, Batch
from cplx_kernels._adapt.stages.pointwise import POINTS, KnownActivation, modrelu, split_formula
from cplx_kernels._adapt.stages.pools import Pool, adaptive
from cplx_kernels._adapt.stages.products import pair
from cplx_kernels._adapt.stages.stage import Stage, refuse
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.pool import functions as pooling
from cplx_kernels._runtime.routing import run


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
    return Pool(pooling.avg_pool2d, 2, (*window, m.divisor_override), contiguous=True)


@dataclass
class _PolarModReLU(Stage):
    """It takes the phase of 0 to be 0, and so gives relu(b) there, where ours gives 0."""

    bias: Tensor
    contiguous = True

    def probes(self) -> Probes:
        return [(torch.tensor([0, *POINTS]),)]

    def run(self, x: Tensor, activation: Formula | None, precision: str | None) -> Tensor:
        y = run("activate", x, None, *modrelu(self.bias), 0)
        return torch.where(x == 0, self.bias.relu().to(y.dtype), y)


class _KnownModReLU(KnownActivation):
    def check_after(self, layer: Any) -> None:
        # With a bias, only cancellation gives 0, and there rounding picks the phase in any case.
        if layer.bias is None or layer.bias.is_meta or not layer.bias.detach().all():
            raise Unsafe("torchcvnn's modReLU is b at 0, ours is 0, and a zero bias lets 0 through")

    def __call__(self, module: Any) -> Stage:
        return _PolarModReLU(module.b)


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
        "activation.modReLU": _KnownModReLU(lambda m: modrelu(m.b)),
        "activation.Cardioid": KnownActivation("cardioid", contiguous=True),
        "pooling.AvgPool2d": _average_pool,
        "pooling.AdaptiveAvgPool2d": adaptive(2),
        "pooling.MaxPool2d": refuse("it reads the first sample's first channel for all others"),
    },
)
