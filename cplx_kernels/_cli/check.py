"""Compares the kernels on this machine with the reference in complex128."""

import copy
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from cplx_kernels import reference
from cplx_kernels._ops.activation.fusion import apply_plainly
from cplx_kernels._ops.activation.table import ACTIVATIONS
from cplx_kernels._ops.conv import functions as convolutions
from cplx_kernels._ops.norm import definition
from cplx_kernels._ops.norm.dispatch import normalize
from cplx_kernels._ops.pool.functions import max_pool2d
from cplx_kernels._ops.product import functions as functional
from cplx_kernels._runtime.checks import ERROR_LIMITS
from cplx_kernels.nn.activations import Gabor, ModReLU, as_module

#: An activation may amplify the product's error by a few ulps.
_ACTIVATION_LIMIT = 2 * ERROR_LIMITS["highest"]


def _widen(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.complex128 if tensor.is_complex() else torch.float64)


def _error(ours: Callable[..., Tensor], exact: Callable[..., Tensor], *operands: Tensor) -> float:
    """The largest relative error of the value and the gradients, in norm or in one element."""
    narrow = [tensor.requires_grad_() for tensor in operands]
    wide = [_widen(tensor).requires_grad_() for tensor in operands]
    y, expected = ours(*narrow), exact(*wide)
    grad = torch.randn_like(y)
    errors = []
    for actual, truth in zip(
        (y, *torch.autograd.grad(y, narrow, grad)),
        (expected, *torch.autograd.grad(expected, wide, _widen(grad))),
        strict=True,
    ):
        size, error = truth.detach().abs(), (_widen(actual) - truth.detach()).abs()
        errors += [error.norm() / size.norm(), error.max() / size.max() / 2]
    return float(torch.stack(errors).max())


def _convolutions(random: Callable[..., Tensor]) -> Iterator[tuple[str, float, float]]:
    """One layer for each route, against torch's own."""
    layers: dict[str, tuple[str, tuple[int, ...], tuple[int, ...], dict[str, Any]]] = {
        "3x3": ("conv2d", (2, 17, 13, 15), (19, 17, 3, 3), {"padding": 1}),
        "transposed": ("conv_transpose2d", (2, 9, 5, 7), (9, 6, 5, 2), {"stride": 2}),
        "depthwise": ("conv1d", (2, 9, 40), (9, 1, 5), {"groups": 9, "dilation": 2}),
        "pointwise": ("conv3d", (2, 9, 2, 3, 4), (7, 9, 1, 1, 1), {}),
    }
    for label, (name, image, kernel, options) in layers.items():
        for precision, channels_last in itertools.product(("highest", "high"), (False, True)):
            x = random(*image)
            x = x.movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else x
            ours = partial(getattr(convolutions, name), precision=precision, **options)
            error = _error(ours, partial(getattr(torch, name), **options), x, random(*kernel))
            place = "last" if channels_last else "first"
            yield (
                f"{label} convolution, channels {place}, {precision}",
                error,
                ERROR_LIMITS[precision],
            )


def checks(device: torch.device) -> Iterator[tuple[str, float, float]]:
    """Yield each check's name, error and limit."""
    torch.manual_seed(0)

    def random(*shape: int) -> Tensor:
        return torch.randn(shape, dtype=torch.complex64).to(device)

    def dense(m: int, k: int, n: int) -> list[Tensor]:
        return [random(m, k), random(n, k) * 0.4 / k**0.5, random(n) * 0.2]

    for precision, limit in ERROR_LIMITS.items():
        ours = partial(functional.linear, precision=precision)
        for m, k, n in ((1, 130, 67), (150, 410, 290)):
            yield (
                f"{m}x{k}x{n}, {precision}",
                _error(ours, reference.linear, *dense(m, k, n)),
                limit,
            )

    limit = ERROR_LIMITS["highest"]
    linear = partial(functional.linear, precision="highest")
    x, weight, bias = dense(70, 45, 51)
    yield "real input", _error(linear, reference.linear, x.real.clone(), weight, bias), limit
    matmul = partial(functional.matmul, precision="highest")
    yield "matmul", _error(matmul, reference.matmul, random(3, 37, 20), random(3, 20, 35)), limit
    modewise = partial(functional.modewise_linear, precision="highest")
    operands = random(3, 9, 5, 7), random(9, 6, 5, 7)
    yield "per mode", _error(modewise, reference.modewise_linear, *operands), limit

    yield from _convolutions(random)

    modules = {name: as_module(name) for name in ACTIVATIONS}
    modules |= {"modrelu": ModReLU(bias=-0.3), "gabor": Gabor(2, 1.5)}
    modules["learnable gabor"] = Gabor(2, 1.5, learnable=True)
    for name, on_cpu in modules.items():
        activation = copy.deepcopy(on_cpu).to(device)
        pair = partial(linear, activation=activation), partial(reference.linear, activation=on_cpu)
        yield name, _error(*pair, *dense(37, 21, 35)), _ACTIVATION_LIMIT
        exact = partial(apply_plainly, activation=on_cpu)
        yield f"{name} alone", _error(activation, exact, 0.4 * random(3, 7, 19).mT), limit

    yield from _layer_checks(random)


def _layer_checks(random: Callable[..., Tensor]) -> Iterator[tuple[str, float, float]]:
    def exact(groups: int, kind: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return definition.normalize(x, None, weight, bias, "gelu", (), None, groups, kind, 1e-5)[0]

    def ours(groups: int, kind: str, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return normalize(x, None, weight, bias, groups, kind, 1e-5, "gelu")[0]

    first, last = random(3, 6, 9, 11), random(3, 9, 11, 6).movedim(-1, 1)
    for name, x, groups, kind in [
        ("batch norm", first, 0, "whiten"),
        ("batch norm, channels last", last, 0, "whiten"),
        ("split group norm", first, 2, "split"),
        ("layer norm", random(20, 70), 1, "whiten"),
        ("RMS norm", random(20, 70), 1, "rms"),
    ]:
        operands = x + 0.5j * x.real, random(x.shape[1], 2, 2).real.clone(), random(x.shape[1])
        error = _error(partial(ours, groups, kind), partial(exact, groups, kind), *operands)
        yield name, error, _ACTIVATION_LIMIT
    pool = partial(max_pool2d, kernel_size=3, stride=2)
    yield "max pooling", _error(pool, pool, first), ERROR_LIMITS["highest"]
