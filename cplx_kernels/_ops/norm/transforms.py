"""The norms on the kernels, under torch.func and forward-mode AD.

A norm is taken apart into steps whose derivatives are those steps again: standardising, a 2x2
matrix for each channel, and the activation. Only second derivatives of the first need plain torch.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from cplx_kernels._ops.activation.transforms import activate
from cplx_kernels._ops.norm import definition
from cplx_kernels._runtime.transformable import Bilinear, Tensors, Transformable, batch_first

ops = torch.ops.cplx_kernels
_NO_EPILOGUE = None, "identity", (), None


def _as_channels(images: Tensor) -> Tensor:
    """(batch, N, C, ...) as (N, batch C, ...)."""
    return images.movedim(0, 1).flatten(1, 2)


def _split(found: Tensor, dim: int, size: int) -> tuple[Tensor, int]:
    return found.unflatten(dim, (size, found.shape[dim] // size)), dim


@dataclass
class _OfSets(Transformable):
    """Takes x, its moments, which carry no gradient, and then perhaps a tensor like x."""

    groups: int
    kind: str
    eps: float
    #: Whether the moments are constants, rather than x's own.
    fixed: bool

    def step(self, cls: type["_OfSets"]) -> "_OfSets":
        return cls(self.groups, self.kind, self.eps, self.fixed)

    def push(self, saved: Tensors, tangent: Tensor, index: int) -> Tensor:
        """Standardising is the gradient of a scalar, so all its derivatives are symmetric."""
        return self.pull(saved, tangent, index)

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        """A batch is more sets: more samples, or more channels where a set spans the samples."""
        tensors = batch_first(inputs, dims, size)
        if self.groups:
            return _split(self(*(t.flatten(0, 1) for t in tensors)), 0, size)
        folded = [_as_channels(t) if t.is_complex() else t.flatten(0, 1) for t in tensors]
        found = self(*folded)
        return _split(found, 1 if found.is_complex() else 0, size)


class _Moments(_OfSets):
    def forward(self, *inputs: Tensor) -> Tensor:
        rest = self.groups, self.kind, self.eps, False
        return ops._normalize.default(inputs[0], None, None, *_NO_EPILOGUE, *rest)[1]


class _Standardize(_OfSets):
    """W (x - mean)."""

    def forward(self, *inputs: Tensor) -> Tensor:
        x, moments = inputs
        rest = self.groups, self.kind, self.eps, True
        return ops._normalize.default(
            x, moments if self.fixed else None, None, *_NO_EPILOGUE, *rest
        )[0]

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        return self.step(_Derivative)(*saved, grad)


class _Derivative(_OfSets):
    def forward(self, *inputs: Tensor) -> Tensor:
        x, moments, g = inputs
        rest = (
            self.groups,
            self.kind,
            self.eps,
            g,
            torch.zeros_like(moments) if self.fixed else None,
        )
        return ops._normalize_backward.default(x, moments, None, *_NO_EPILOGUE, *rest, True)[0]

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        x, moments, g = saved
        if index == 2:
            return self(x, moments, grad)
        if self.fixed:
            return torch.zeros_like(grad)

        def plainly(x: Tensor) -> Tensor:
            rest = self.groups, self.kind, self.eps, g, None
            return definition.pull_back(x, None, None, None, "identity", (), None, *rest)[0]

        return torch.func.vjp(plainly, x)[1](grad)[0]


def _unit_moments(z: Tensor) -> Tensor:
    """With these and no eps, standardising changes nothing."""
    moments = z.new_zeros(z.shape[1], 3, 2, dtype=torch.float64)
    moments[:, 1:].diagonal(0, 1, 2).fill_(1)
    return moments


class _Scale(Bilinear):
    """Takes z and a real (C, 2, 2) matrix for each of its channels."""

    def forward(self, *inputs: Tensor) -> Tensor:
        z, weight = inputs
        rest = *_NO_EPILOGUE, 0, "split", 0.0, True
        return ops._normalize.default(z, _unit_moments(z), weight, *rest)[0]

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        return _Outer()(grad, saved[0]) if index else self(grad, saved[1].mT)

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        z, weight = batch_first(inputs, dims, size)
        if dims[1] is None:
            return _split(self(z.flatten(0, 1), inputs[1]), 0, size)
        return _split(self(_as_channels(z), weight.flatten(0, 1)), 1, size)


class _Outer(Bilinear):
    """Each channel's sum of g z^T, with numbers as vectors of their two parts."""

    def forward(self, *inputs: Tensor) -> Tensor:
        g, z = inputs
        moments = _unit_moments(z)
        rest = *_NO_EPILOGUE, 0, "split", 0.0, g, torch.zeros_like(moments), False
        return ops._normalize_backward.default(z, moments, None, *rest)[1]

    def pull(self, saved: Tensors, grad: Tensor, index: int) -> Tensor:
        return _Scale()(saved[0], grad.mT) if index else _Scale()(saved[1], grad)

    def batched(self, inputs: Tensors, dims: Tensors, size: int) -> tuple[Tensor, int]:
        return _split(self(*map(_as_channels, batch_first(inputs, dims, size))), 0, size)


def normalize(
    x: Tensor,
    moments: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    activation: str,
    constants: tuple[float, ...],
    parameter: Tensor | None,
    groups: int,
    kind: str,
    eps: float,
) -> tuple[Tensor, Tensor]:
    standardize = _Standardize(groups, kind, eps, fixed=moments is not None)
    moments = standardize.step(_Moments)(x.detach()) if moments is None else moments
    z = standardize(x, moments)
    z = z if weight is None else _Scale()(z, weight)
    return activate(z, bias, activation, constants, parameter, 1), moments
