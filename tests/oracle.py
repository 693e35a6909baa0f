"""Compares a function's values and gradients with those of its definition in complex128."""

import copy

import torch

import cplx_kernels as ck
from cplx_kernels._ops.activation.table import ACTIVATIONS

#: What `activation_for` takes.
EVERY_ACTIVATION = [*ACTIVATIONS, "learnable gabor"]
LIMITS = {"highest": 2e-6, "high": 1e-3, "medium": 5e-3}


def randn(*shape, device="cpu", real=False):
    return torch.randn(shape, dtype=torch.float32 if real else torch.complex64).to(device)


def widen(value):
    """The same value in double precision, on the CPU, as a new leaf."""
    if isinstance(value, torch.nn.Module):
        return ck.cast(copy.deepcopy(value).cpu(), torch.complex128)
    if not isinstance(value, torch.Tensor):
        return value
    dtype = torch.complex128 if value.is_complex() else torch.float64
    wide = value.detach().to("cpu", dtype, copy=True).resolve_conj().resolve_neg()
    return wide.requires_grad_(value.requires_grad)


def assert_close(actual, expected, limit=2e-6):
    """Check the relative Frobenius error, and the worst element against the largest value."""
    assert actual.shape == expected.shape
    assert actual.is_complex() == expected.is_complex()
    if expected.numel():
        expected = widen(expected).detach()
        error = (widen(actual).detach() - expected).abs()
        assert error.norm() <= limit * expected.abs().norm()
        assert error.max() <= 2 * limit * expected.abs().max()


def _leaves(arguments):
    for argument in arguments:
        if isinstance(argument, torch.nn.Module):
            yield from argument.parameters()
        elif isinstance(argument, torch.Tensor) and argument.requires_grad:
            yield argument


def assert_matches(function, definition, *arguments, limit=2e-6):
    """Check the value, and the gradient of every argument that requires one."""
    wide = [widen(argument) for argument in arguments]
    actual, expected = function(*arguments), definition(*wide)
    assert_close(actual, expected, limit)
    if expected.requires_grad:
        grad = torch.randn(actual.shape, dtype=actual.dtype).to(actual.device)
        ours = torch.autograd.grad(actual, list(_leaves(arguments)), grad)
        theirs = torch.autograd.grad(expected, list(_leaves(wide)), widen(grad))
        for a, b in zip(ours, theirs, strict=True):
            assert not a.is_conj()
            assert_close(a, b, limit)


def operands(m, k, n, device="cpu", real=None):
    """x, weight and bias, scaled so that the pre-activation is of size 0.5."""
    x = randn(m, k, device=device, real=real == "x")
    weight = randn(n, k, device=device, real=real == "weight") * 0.4 / max(k, 1) ** 0.5
    return [t.requires_grad_() for t in (x, weight, 0.2 * randn(n, device=device))]


def activation_for(name, features=1, device="cpu"):
    """The activation, with parameters under which both sides of each kink are reached."""
    if name == "modrelu":
        module = ck.nn.ModReLU(features, device=device)
        # Negative, since near 0 a positive bias multiplies the rounding of z by b / |z|^2.
        torch.nn.init.uniform_(module.bias, -0.5, -0.1)
        return module
    if name == "prelu":
        module = ck.nn.PReLU(features, device=device, dim=-1)
        torch.nn.init.uniform_(module.weight, -0.5, 0.5)
        return module
    if name == "learnable gabor":
        both = (torch.nn.Parameter(torch.rand(features).to(device) + least) for least in (2, 1))
        return ck.nn.Gabor(*both)
    modules = {"gabor": ck.nn.Gabor(2, 1.5), "softshrink": ck.nn.Softshrink(0.2)}
    return modules.get(name, name)
