"""The functions that raised graphs call. Autograd traces through them, or they run as they are."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cplx_kernels._graph.nodes import inverse
from cplx_kernels._ops.activation.fusion import Formula
from cplx_kernels._ops.conv.functions import convolve
from cplx_kernels._ops.product.einsum import contract, einsum
from cplx_kernels._ops.product.functions import linear, matmul
from cplx_kernels._ops.spectral.modes import Axis, analyse, cut, pasted, synthesise


def laid_out(x: Tensor, order: list[int], fresh: bool) -> Tensor:
    """With its axes in this order in memory, and no gaps, so that later views still fit."""
    x = x.permute(order)
    x = x.clone(memory_format=torch.contiguous_format) if fresh else x.contiguous()
    return x.permute(inverse(order))


def joined(re: Tensor, im: Tensor, re_sign: int, im_sign: int) -> Tensor:
    return torch.complex(re if re_sign > 0 else -re, im if im_sign > 0 else -im)


def weighted_sum(start: Tensor | None, terms: Sequence[tuple[Any, Tensor, int]]) -> Any:
    """Each term is a factor, a tensor, and how many axes of size 1 to append to that."""
    for factor, tensor, appended in terms:
        term = tensor.reshape(*tensor.shape, *[1] * appended) if appended else tensor
        term = term if factor == 1 else term * factor
        start = term if start is None else start + term
    return start


def product(
    kind: Sequence[Any],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    activation: Sequence[Any],
    precision: str | None,
) -> Tensor:
    """The kind is a name and its options. The bias broadcasts against the result."""
    name, *options = kind
    formula = Formula(activation[0], tuple(activation[1]), *activation[2:])
    if formula.parameter is not None:
        formula = formula._replace(parameter=formula.parameter.reshape(-1))
    if bias is not None:
        bias = bias.to((x if x.is_complex() else weight).dtype)
    if name == "einsum":
        rank = len(options[2])
        bias = None if bias is None else bias[(None,) * (rank - bias.dim())]
        return contract(tuple(options), x, weight, bias, formula, precision)
    bias = None if bias is None else bias.reshape(-1)
    if name == "convolution":
        axes, stride, padding, dilation, groups, extra = options
        window = stride, padding, dilation, groups, extra
        return convolve(axes, (x, weight, bias), *window, formula, precision)
    return (linear if name == "linear" else matmul)(x, weight, bias, formula, precision=precision)


def long_einsum(equation: str, operands: Sequence[Tensor], precision: str | None) -> Tensor:
    return einsum(equation, *operands, precision=precision)


def sparse_spectrum(x: Tensor, described: Sequence[Any], norm: str | None) -> Tensor:
    """The FFT at the listed modes, and 0 at the others. Inductor never stores those zeros."""
    axes = [Axis(*axis) for axis in described]
    x = analyse(x, axes, norm)
    for axis in axes:
        x = pasted(x, axis.dim, axis.runs, axis.stored)
    return x


def signal_of(spectrum: Tensor, described: Sequence[Any], norm: str | None) -> Tensor:
    """The inverse FFT of a spectrum that is 0 but at the listed modes."""
    axes = [Axis(*axis) for axis in described]
    for axis in axes:
        spectrum = cut(spectrum, axis.dim, axis.runs)
    return synthesise(spectrum, axes, norm)
