"""Fused complex-valued layers for PyTorch: Triton on GPUs, C++ SIMD on CPUs."""

from cplx_kernels import (
    _moved,  # noqa: F401
    init,
    nn,
    optim,
    reference,
)
from cplx_kernels._adapt.accelerate import accelerate, acceleration_report, restore
from cplx_kernels._adapt.cast import cast
from cplx_kernels._adapt.convert.checkpoints import convert_state_dict
from cplx_kernels._adapt.convert.conversion import conversion_report, convert
from cplx_kernels._adapt.statistics import update_bn
from cplx_kernels._adapt.table import register_adapter
from cplx_kernels._graph.compiling import compile
from cplx_kernels._graph.speed import speed_report
from cplx_kernels._graph.to_real import to_real
from cplx_kernels._ops import standins  # noqa: F401
from cplx_kernels._ops.attention.functions import scaled_dot_product_attention
from cplx_kernels._ops.conv.functions import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from cplx_kernels._ops.norm.functions import batch_norm, group_norm, layer_norm, rms_norm
from cplx_kernels._ops.pool.functions import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    interpolate,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from cplx_kernels._ops.product.einsum import einsum
from cplx_kernels._ops.product.functions import grouped_linear, linear, matmul, modewise_linear
from cplx_kernels._ops.recurrence.functions import linear_recurrence
from cplx_kernels._runtime.backends import backend_for
from cplx_kernels._runtime.version import VERSION

__version__ = VERSION

__all__ = [
    "accelerate",
    "acceleration_report",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "backend_for",
    "batch_norm",
    "cast",
    "compile",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "conversion_report",
    "convert",
    "convert_state_dict",
    "einsum",
    "group_norm",
    "grouped_linear",
    "init",
    "interpolate",
    "layer_norm",
    "linear",
    "linear_recurrence",
    "matmul",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "modewise_linear",
    "nn",
    "optim",
    "reference",
    "register_adapter",
    "restore",
    "rms_norm",
    "scaled_dot_product_attention",
    "speed_report",
    "to_real",
    "update_bn",
]
