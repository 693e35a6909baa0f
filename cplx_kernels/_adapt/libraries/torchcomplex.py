"""torchcomplex, which installs as pytorch-complex.

Its CmodReLU works along axis 1, and its Tanh and Sigmoid are formulas of its own.
"""

from typing import Any

import torch
from torch import Tensor

from cplx_kernels._adapt.libraries.library import Layout, Library
from cplx_kernels._adapt.stages.norms import (
    MIXES_SAMPLES,
    Batch,
    PartsFirst,
    counted,
    joined,
    layer_norm_of,
)
from cplx_kernels._adapt.stages.pointwise import KnownActivation, modrelu
from cplx_kernels._adapt.stages.pools import adaptive, average
from cplx_kernels._adapt.stages.products import CONVOLUTIONS, mixed, product
from cplx_kernels._adapt.stages.stage import Stage, refuse
from cplx_kernels._ops.activation.fusion import Formula


def _parts(value: Any) -> tuple[Any, Any]:
    """Of a parameter, which is a complex tensor, a list of two parts, or None."""
    if isinstance(value, Tensor):
        return value.real, value.imag
    return (None, None) if value is None else (value[0], value[1])


def _layer(m: Any) -> Stage:
    def weights() -> tuple[Tensor, Tensor | None]:
        weight = m.weight
        whole = weight if isinstance(weight, Tensor) else torch.complex(*_parts(weight))
        return whole, mixed(*_parts(m.bias))

    return product(m, weights, contiguous=True)


class _NaiveBatchNorm(Batch):
    whiten = False

    def affine(self) -> tuple[Tensor | None, Tensor | None]:
        m = self.module
        return torch.stack(_parts(m.weight), 1), torch.complex(*_parts(m.bias))

    def statistics(self) -> tuple[Any, Any]:
        return joined(self.module.running_mean), self.module.running_var.T

    def track(self, mean: Tensor, covariance: Tensor, count: int) -> None:
        m, share = self.module, counted(self.module)
        m.running_mean.lerp_(mean.T, share)
        m.running_var.lerp_(covariance.diagonal(0, 1, 2).T * (count / (count - 1)), share)


def _batch_norm(m: Any) -> Stage:
    return (_NaiveBatchNorm if m.naive else PartsFirst)(m, contiguous=True)


_EACH_PART = refuse("it takes the largest of each part alone, where ours goes by the modulus")

LIBRARY = Library(
    "torchcomplex",
    "torchcomplex.nn.modules.",
    {
        "linear.Linear": _layer,
        **{f"conv.{cls.__name__}": _layer for cls in CONVOLUTIONS},
        "batchnorm._BatchNorm": _batch_norm,
        "groupnorm.GroupNorm": MIXES_SAMPLES,
        "layernorm.LayerNorm": layer_norm_of,
        "activation.CReLU": KnownActivation("relu", contiguous=True),
        "activation.zReLU": KnownActivation("zrelu"),
        "activation.modReLU": KnownActivation(lambda m: modrelu(m.bias)),
        "activation.CGELU": KnownActivation(
            lambda m: Formula("gelu") if m.mode == "separate" else None, contiguous=True
        ),
        **{f"pooling.AvgPool{n}d": average(n, contiguous=True) for n in (1, 2, 3)},
        **{f"pooling.AdaptiveAvgPool{n}d": adaptive(n, contiguous=True) for n in (1, 2, 3)},
        **{f"pooling.MaxPool{n}d": _EACH_PART for n in (1, 2, 3)},
    },
    (
        Layout("linear.Linear", ("weight",), ("bias",), 1 + 1j),
        Layout("linear.Linear", ("weight.0", "weight.1"), ("bias.0", "bias.1"), 1 + 1j),
    ),
)
