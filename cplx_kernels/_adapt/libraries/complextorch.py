"""complextorch.

Two of its activations only look like ours: zReLU keeps the boundary, and AdaptiveModReLU works
along axis 1.
"""

from typing import Any

from torch import Tensor

from cplx_kernels._adapt.libraries.library import Layout, Library
from cplx_kernels._adapt.stages.norms import (
    PartsFirst,
    joined,
    layer_norm_of,
    matrices,
    per_sample,
    split_norm,
)
from cplx_kernels._adapt.stages.pointwise import KnownActivation, modrelu, split_formula
from cplx_kernels._adapt.stages.pools import adaptive, average, largest
from cplx_kernels._adapt.stages.products import check_pair, check_torchs, product, torch_layer
from cplx_kernels._adapt.stages.stage import Adapter, Stage
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.norm.functions import _normalize_rows, group_norm
from cplx_kernels._ops.pool import functions as pooling


def _wrapping(name: str) -> Adapter:
    def adapter(module: Any) -> Stage:
        check_torchs(getattr(module, name))
        return torch_layer(getattr(module, name))

    return adapter


def _gauss(prefix: str) -> Adapter:
    def adapter(m: Any) -> Stage:
        real, imag = getattr(m, f"{prefix}_r"), getattr(m, f"{prefix}_i")
        check_pair(real, imag)
        return product(real, lambda: (m.weight, m.bias), gauss=True)

    return adapter


def _group_norm(m: Any) -> Stage:
    def function(x: Tensor, _: Any) -> Tensor:
        return group_norm(x, m.num_groups, matrices(m.weight), joined(m.bias), m.eps)

    return per_sample(m, function)


def _rms_norm(m: Any) -> Stage:
    def function(x: Tensor, _: Any) -> Tensor:
        return _normalize_rows(x, m.normalized_shape, matrices(m.weight), None, "rms", m.eps, None)

    return per_sample(m, function)


def _polar(module: Any) -> Formula | None:
    is_modrelu = type(module.activation_mag).__name__ == "_modReLU"
    plain = is_modrelu and module.activation_phase is None
    return modrelu(module.activation_mag.bias) if plain else None


LIBRARY = Library(
    "complextorch",
    "complextorch.nn.",
    {
        "modules.linear.Linear": _wrapping("linear"),
        **{f"modules.conv.Conv{n}d": _wrapping("conv") for n in "123"},
        **{f"modules.conv.ConvTranspose{n}d": _wrapping("conv_transposed") for n in "123"},
        "gauss.linear.Linear": _gauss("linear"),
        "gauss.conv._Conv": _gauss("conv"),
        "gauss.conv._ConvTranspose": _gauss("convt"),
        "modules.batchnorm._BatchNorm": PartsFirst,
        "modules.batchnorm._NaiveBatchNorm": lambda m: split_norm(m.bn_r, m.bn_i),
        "modules.groupnorm.GroupNorm": _group_norm,
        "modules.layernorm.LayerNorm": layer_norm_of,
        "modules.rmsnorm.RMSNorm": _rms_norm,
        "modules.activation.split_type_A.GeneralizedSplitActivation": KnownActivation(
            lambda m: split_formula(m.activation_r, m.activation_i)
        ),
        "modules.activation.split_type_B.GeneralizedPolarActivation": KnownActivation(_polar),
        "modules.activation.fully_complex.CVCardiod": KnownActivation("cardioid", contiguous=True),
        "modules.activation.fully_complex.Mod": KnownActivation("abs", contiguous=True),
        **{f"modules.pooling.AvgPool{n}d": average(n, contiguous=n == 3) for n in (1, 2, 3)},
        **{
            f"modules.pooling.AdaptiveAvgPool{n}d": adaptive(n, contiguous=n == 3)
            for n in (1, 2, 3)
        },
        **{
            f"modules.pooling.MagMaxPool{n}d": largest(getattr(pooling, f"max_pool{n}d"), n)
            for n in (1, 2, 3)
        },
    },
    (
        Layout("modules.linear.Linear", ("linear.weight",), ("linear.bias",)),
        Layout("gauss.linear.Linear", ("linear_r.weight", "linear_i.weight"), ("bias_r", "bias_i")),
    ),
)
