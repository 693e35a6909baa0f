"""The fused products."""

import math
from collections.abc import Callable
from typing import Any

from torch import Size, Tensor

from cplx_kernels._ops.activation.fusion import ActivationLike, run_fused
from cplx_kernels._ops.product import definition, transforms
from cplx_kernels._runtime.checks import check_precision
from cplx_kernels._runtime.routing import register, register_flops, run


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
    *,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(x @ weight.T + bias) in one kernel.

    Args:
        x: (..., in). Either this or the weight may be real, at half the arithmetic.
        weight: (out, in).
        bias: (out,), or None.
        activation: None, an activation module of `ck.nn`, or a name such as "relu", which stands
            for the module with its defaults. "modrelu" and "prelu" have parameters, so pass those
            as modules. `torch.nn.Tanh` is fused too. Any other module runs after the kernel.
        precision: "highest" is as accurate as float32, "high" allows TF32 and "medium" bfloat16.
            None means "high" on CUDA where torch's settings allow TF32, and otherwise "highest".

    Returns:
        (..., out): complex, or real where the activation is real-valued.

    Examples:
        >>> x, weight = torch.tensor([1 + 2j, 3 - 1j]), torch.tensor([[2 - 1j, 1j]])
        >>> ck.linear(x, weight, torch.tensor([-8 + 0j]), "relu")
        tensor([0.+6.j])
    """
    return run_fused("linear", (x, weight, bias), activation, precision)


def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
    *,
    precision: str | None = None,
) -> Tensor:
    """Compute activation(a @ b + bias) in one kernel, broadcasting as `torch.matmul` does.

    Args:
        a: (..., M, K), or (K,). Either this or b may be real.
        b: (..., K, N), or (K,).
        bias: (N,), (..., 1, N), or None.
        activation, precision: as for `linear`.

    Returns:
        (..., M, N), without the axis that a vector operand lacks.

    Examples:
        >>> a = torch.tensor([[3 + 4j, 1j]])
        >>> ck.matmul(a, a.mH, activation="real")
        tensor([[26.]])
    """
    return run_fused("matmul", (a, b, bias), activation, precision)


def grouped_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    activation: ActivationLike = None,
    *,
    precision: str | None = None,
) -> Tensor:
    """A block-diagonal `linear`: y[..., g, :] = activation(x[..., g, :] @ weight[g].T + bias[g]).

    Args:
        x: (..., groups, in). Either this or the weight may be real.
        weight: (groups, out, in).
        bias: (groups, out), or None.
        activation, precision: as for `linear`. The groups share the activation's parameter.

    Returns:
        (..., groups, out).

    Examples:
        >>> x, weight = torch.tensor([[1.0], [2.0]]), torch.tensor([[[1j]], [[3 + 0j]]])
        >>> ck.grouped_linear(x, weight)
        tensor([[0.+1.j],
                [6.+0.j]])
    """
    return run_fused("grouped_linear", (x, weight, bias), activation, precision)


def modewise_linear(x: Tensor, weight: Tensor, *, precision: str | None = None) -> Tensor:
    """Mix channels with a separate weight for every mode: "bi...,io...->bo...".

    Args:
        x: (batch, in, modes...). Up to four mode axes are read without a copy, even if sliced.
        weight: (in, out, modes...), which may be sliced too. Either operand may be real.
        precision: as for `linear`.

    Returns:
        (batch, out, modes...).

    Examples:
        >>> ck.modewise_linear(torch.tensor([[[1.0, 2.0]]]), torch.tensor([[[1j, 3 + 0j]]]))
        tensor([[[0.+1.j, 6.+0.j]]])
    """
    return run("modewise_linear", x, weight, precision)


def _plain(product: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """A function of `definition`, with the arguments of its op."""

    def plain(x: Tensor, weight: Tensor, *rest: Any) -> Tensor:
        check_precision(rest[-1])
        return product(x, weight, rest[0], rest[1:-1]) if rest[1:] else product(x, weight)

    return plain


# As torch counts them: two for each multiply-add, whether it is real or complex.
def _product_flops(x: Size, w: Size, *_: Any, **__: Any) -> int:
    return 2 * math.prod(x) * w[-2]


def _modewise_flops(a: Size, b: Size, *_: Any, **__: Any) -> int:
    return 2 * a[0] * math.prod(b)


register("linear", _plain(definition.linear), transforms.linear, own_axes=1)
register("grouped_linear", _plain(definition.grouped_linear), transforms.grouped_linear, own_axes=2)
register("matmul", _plain(definition.matmul), transforms.matmul)
register("modewise_linear", _plain(definition.modewise_linear), transforms.modewise_linear)
register_flops("_product", _product_flops)
register_flops("_modewise", _modewise_flops)
