"""The convolutions, with torch's arguments in torch's order."""

import math
from typing import Any

from torch import Size, Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, run_fused
from cplx_kernels._ops.conv import augmented, definition, transforms
from cplx_kernels._ops.conv.checks import PerAxis, per_axis
from cplx_kernels._runtime import backends
from cplx_kernels._runtime.checks import check_tensors
from cplx_kernels._runtime.routing import register, register_flops


def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(x * weight + bias) in one kernel, where * is torch's cross-correlation.

    Nothing is conjugated. The result has channels last if x or the weight has, as in torch.

    Args:
        x: ([batch,] in, H, W). Either this or the weight may be real. A real x halves the
            arithmetic.
        weight: (out, in / groups, kH, kW).
        bias: (out,), or None.
        stride, padding, dilation, groups: as for `torch.nn.functional.conv2d`. The padding may be
            "same" or "valid".
        activation: as for `ck.linear`. Its features are the output channels.
        precision: as for `ck.linear`. None follows torch, which on CUDA allows TF32 by default.

    Returns:
        ([batch,] out, H', W'), where
        H' = (H + 2 padding - dilation (kH - 1) - 1) // stride + 1,
        and likewise for the other axis.

    Examples:
        >>> x, weight = torch.ones(1, 1, 2, 3), torch.full((1, 1, 2, 2), 1 - 1j)
        >>> ck.conv2d(x, weight, activation="relu")
        tensor([[[[4.+0.j, 4.+0.j]]]])
    """
    window = stride, padding, dilation, groups, None
    return convolve(2, (x, weight, bias), *window, activation, precision)


def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(x * weight + bias) in one kernel, where * is torch's cross-correlation.

    Nothing is conjugated.

    Args:
        x: ([batch,] in, L). Either this or the weight may be real. A real x halves the arithmetic.
        weight: (out, in / groups, kL).
        bias: (out,), or None.
        stride, padding, dilation, groups: as for `torch.nn.functional.conv1d`. The padding may be
            "same" or "valid".
        activation: as for `ck.linear`. Its features are the output channels.
        precision: as for `ck.linear`. None follows torch, which on CUDA allows TF32 by default.

    Returns:
        ([batch,] out, L'), where
        L' = (L + 2 padding - dilation (kL - 1) - 1) // stride + 1.

    Examples:
        >>> x, weight = torch.randn(2, 4, 8), torch.randn(6, 4, 3, dtype=torch.complex64)
        >>> ck.conv1d(x, weight, activation="relu").shape
        torch.Size([2, 6, 6])
    """
    window = stride, padding, dilation, groups, None
    return convolve(1, (x, weight, bias), *window, activation, precision)


def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(x * weight + bias) in one kernel, where * is torch's cross-correlation.

    Nothing is conjugated. The result has channels last if x or the weight has, as in torch.

    Args:
        x: ([batch,] in, D, H, W). Either this or the weight may be real. A real x halves the
            arithmetic.
        weight: (out, in / groups, kD, kH, kW).
        bias: (out,), or None.
        stride, padding, dilation, groups: as for `torch.nn.functional.conv3d`. The padding may be
            "same" or "valid".
        activation: as for `ck.linear`. Its features are the output channels.
        precision: as for `ck.linear`. None follows torch, which on CUDA allows TF32 by default.

    Returns:
        ([batch,] out, D', H', W'), where
        D' = (D + 2 padding - dilation (kD - 1) - 1) // stride + 1,
        and likewise for the other axes.

    Examples:
        >>> x, weight = torch.randn(2, 4, 8, 8, 8), torch.randn(6, 4, 3, 3, 3, dtype=torch.cfloat)
        >>> ck.conv3d(x, weight, activation="relu").shape
        torch.Size([2, 6, 6, 6, 6])
    """
    window = stride, padding, dilation, groups, None
    return convolve(3, (x, weight, bias), *window, activation, precision)


def conv_transpose2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(T x + bias) in one kernel, where T is the transpose of `conv2d`.

    Each input pixel adds a scaled copy of the weight to the output. Nothing is conjugated.

    Args:
        x: ([batch,] in, H, W). Either this or the weight may be real.
        weight: (in, out / groups, kH, kW).
        bias: (out,), or None.
        stride, padding, output_padding, groups, dilation: as for
            `torch.nn.functional.conv_transpose2d`.
        activation, precision: as for `ck.conv2d`.

    Returns:
        ([batch,] out, H', W'), where
        H' = (H - 1) stride - 2 padding + dilation (kH - 1) + output_padding + 1,
        and likewise for the other axis.

    Examples:
        >>> x, weight = torch.tensor([[[[1.0, 2.0]]]]), torch.full((1, 1, 1, 2), 1j)
        >>> ck.conv_transpose2d(x, weight, stride=2)
        tensor([[[[0.+1.j, 0.+1.j, 0.+2.j, 0.+2.j]]]])
    """
    window = stride, padding, dilation, groups, output_padding
    return convolve(2, (x, weight, bias), *window, activation, precision)


def conv_transpose1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(T x + bias) in one kernel, where T is the transpose of `conv1d`.

    Each input pixel adds a scaled copy of the weight to the output. Nothing is conjugated.

    Args:
        x: ([batch,] in, L). Either this or the weight may be real.
        weight: (in, out / groups, kL).
        bias: (out,), or None.
        stride, padding, output_padding, groups, dilation: as for
            `torch.nn.functional.conv_transpose1d`.
        activation, precision: as for `ck.conv1d`.

    Returns:
        ([batch,] out, L'), where
        L' = (L - 1) stride - 2 padding + dilation (kL - 1) + output_padding + 1.

    Examples:
        >>> x, weight = torch.randn(2, 4, 8), torch.randn(4, 6, 3, dtype=torch.complex64)
        >>> ck.conv_transpose1d(x, weight, activation="relu").shape
        torch.Size([2, 6, 10])
    """
    window = stride, padding, dilation, groups, output_padding
    return convolve(1, (x, weight, bias), *window, activation, precision)


def conv_transpose3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    activation: ActivationLike = None,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(T x + bias) in one kernel, where T is the transpose of `conv3d`.

    Each input pixel adds a scaled copy of the weight to the output. Nothing is conjugated.

    Args:
        x: ([batch,] in, D, H, W). Either this or the weight may be real.
        weight: (in, out / groups, kD, kH, kW).
        bias: (out,), or None.
        stride, padding, output_padding, groups, dilation: as for
            `torch.nn.functional.conv_transpose3d`.
        activation, precision: as for `ck.conv3d`.

    Returns:
        ([batch,] out, D', H', W'), where
        D' = (D - 1) stride - 2 padding + dilation (kD - 1) + output_padding + 1,
        and likewise for the other axes.

    Examples:
        >>> x, weight = torch.randn(2, 4, 8, 8, 8), torch.randn(4, 6, 3, 3, 3, dtype=torch.cfloat)
        >>> ck.conv_transpose3d(x, weight, activation="relu").shape
        torch.Size([2, 6, 10, 10, 10])
    """
    window = stride, padding, dilation, groups, output_padding
    return convolve(3, (x, weight, bias), *window, activation, precision)


def convolve(
    axes: int,
    operands: tuple[Tensor, Tensor, Tensor | None],
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    groups: int,
    output_padding: PerAxis | None,
    activation: ActivationLike,
    precision: str | None,
) -> Tensor:
    """Any of the six functions. It is a transposed one unless `output_padding` is None."""
    stride, dilation = per_axis("stride", stride, axes, 1), per_axis("dilation", dilation, axes, 1)
    (groups,) = per_axis("groups", groups, 1, 1)
    transposed = output_padding is not None
    extra = per_axis("output_padding", output_padding, axes, 0) if transposed else (0,) * axes
    if not isinstance(padding, str):
        padding = per_axis("padding", padding, axes, 0)
    elif transposed or padding not in ("same", "valid"):
        allowed = "integers" if transposed else "integers, 'same' or 'valid'"
        raise ValueError(f"padding is {padding!r}, but must be {allowed}")
    elif padding == "valid":
        padding = extra
    elif max(stride) > 1:
        raise ValueError(f"padding='same' needs a stride of 1, but the stride is {stride}")
    else:
        if not hasattr(operands[1], "shape"):
            check_tensors(weight=operands[1])
        # A weight with too few axes is left to the op's checks.
        kernel = (1,) * axes + operands[1].shape
        totals = [d * (kernel[i - axes] - 1) for i, d in enumerate(dilation)]
        padding, extra = tuple(n // 2 for n in totals), tuple(n % 2 for n in totals)
    options = stride + padding + dilation, extra, groups, transposed, precision
    return run_fused("convolution", operands, activation, *options, dim=-axes - 1)


def _flops(a: Size, b: Size, *rest: Any, out_shape: Any, **_: Any) -> int:
    """What torch counts for its own complex convolution, which is three real ones."""
    out = out_shape[0]
    narrow, weight = {"wide": (a, b), "weight": (b, out), "narrow": (out, b)}[rest[4]]
    return 6 * narrow[0] * math.prod(narrow[2:]) * math.prod(weight)


register("convolution", definition.convolution, transforms.convolution)
register_flops("_convolution", _flops)
backends.CALLBACKS["contract"] = augmented.contract
