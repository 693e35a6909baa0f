"""The fused activations and their backward pass, against the definitions in complex128."""

import pytest
import torch

from cplx_kernels import gpu
from cplx_kernels._ops.activation.definition import activate
from cplx_kernels._ops.activation.table import ACTIVATIONS
from tests.gpu.harness import DEVICE, assert_near, blank, multiply, normal, wide

DIFFERENTIATED = [name for name, row in ACTIVATIONS.items() if row.pullback]
ULP = 2.0**-23


def parameter_of(name, value, *shape):
    value = value + 0.25j if ACTIVATIONS[name].per_feature == 2 else value
    return torch.full(shape, value, device=DEVICE) if ACTIVATIONS[name].learnable else None


def truth(name, z, b=None, grad=None, constants=None):
    """The value; or with `grad`, the gradients of z and of b."""
    inputs = [wide(tensor).requires_grad_() for tensor in (z, b) if tensor is not None]
    parameter = None if b is None else inputs[1].unsqueeze(-2)
    y = activate(inputs[0], name, constants or ACTIVATIONS[name].defaults, parameter)
    return y.detach() if grad is None else torch.autograd.grad(y, inputs, wide(grad))


def forward(name, z, b=None, constants=None):
    one = torch.ones(1, 1, dtype=torch.complex64, device=DEVICE)
    return multiply(z, one, activation=name, parameter=b, constants=constants)


def backward(name, z, grad, b=None, dbias=None, db=None):
    row = ACTIVATIONS[name]
    saved = truth(name, z).to(z) if row.saves_output else z
    dz = blank(*z.shape)
    gpu.activation_backward(grad, saved, b, dz, dbias, db, name, list(row.defaults))
    return dz


def points(*values):
    return torch.tensor(values, dtype=torch.complex64, device=DEVICE)[:, None]


def whole_range():
    sizes = [0, 1e-40, 1e-30, 1e-23, 1e-10, 1e-3, 0.2, 0.7, 3, 12, 100, 1e10, 3e20, 1e30, 3e38]
    axis = [sign * size for size in sizes for sign in (1, -1)]
    return points(*(complex(re, im) for re in axis for im in axis))


def assert_each_close(got, want, ulps, floor=1e-37):
    """Wherever float32 can hold the truth."""
    held = want.abs() < 3.4e38
    excess = (wide(got) - want).abs() / (ulps * ULP * want.abs() + floor)
    assert excess[held].max() <= 1


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_values_over_the_whole_range(name):
    z, b = torch.cat([whole_range(), normal(300, 1)]), parameter_of(name, -0.5, 1)
    # exp(-t) magnifies the rounding of t by t, and modReLU subtracts at its threshold.
    ulps = 150 if name in ("gabor", "gaussian", "gelu") else 8
    floor = ULP if name == "modrelu" else 1e-37
    if name in ("gelu", "cardioid"):  # where their definitions cancel, even in complex128
        floor += 1e-15 * wide(z).abs()
    assert_each_close(forward(name, z, b), truth(name, z, b), ulps, floor)


def test_gelu_and_cardioid_do_not_cancel():
    v = torch.linspace(-12, 0, 97, dtype=torch.float64)[:, None]
    want = v * torch.erfc(-v / 2**0.5) / 2
    assert_each_close(forward("gelu", v.to(DEVICE, torch.complex64)), want, 150)
    z = points(-1 + 1e-10j)
    assert_each_close(forward("cardioid", z), wide(z) * wide(z).imag ** 2 / 4, 8)


@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients_over_the_whole_range(name):
    z, b, row = whole_range(), parameter_of(name, -0.5, 1), ACTIVATIONS[name]
    grad = torch.full((1, 1), 0.5 if row.real_valued else 0.5 - 0.25j, device=DEVICE).expand_as(z)
    # A derivative taken from the rounded output is good to an ulp of 1, not of itself.
    floor = ULP if row.saves_output or name in ("gelu", "cardioid") else 1e-37
    ulps = 150 if name in ("gabor", "gaussian") else 16
    assert_each_close(backward(name, z, grad, b), truth(name, z, b, grad)[0], ulps, floor)


@pytest.mark.parametrize("name", [name for name in ACTIVATIONS if name != "real"])
def test_nan_in_either_part_reaches_the_output(name):
    bias = points(complex(torch.nan, -1), complex(-1, torch.nan), complex(1e30, torch.nan))[:, 0]
    b = parameter_of(name, -0.5, 3)
    y = multiply(normal(1, 0), normal(3, 0), bias=bias, parameter=b, activation=name)
    assert y.isnan().all()


def test_tanh_at_every_exponent_and_beside_its_poles():
    angles = (1 + torch.rand(20, 128)) * 2.0 ** torch.arange(128)
    poles = torch.pi * (torch.arange(200, dtype=torch.float64) + 0.5)
    angles = torch.cat([angles.flatten(), poles.float(), -2 * poles.float()])
    z = torch.complex(torch.zeros_like(angles), angles)[:, None].to(DEVICE)
    assert_each_close(forward("tanh", z), truth("tanh", z), 8)


def test_gabor_without_an_envelope():
    z = points(0, 1000.25, -3 + 2j, 2.0**60)
    constants = [2.0, 0.0]
    want = truth("gabor", z, constants=constants)
    assert_each_close(forward("gabor", z, constants=constants), want, 8)


def test_conventions_at_zero():
    zero, grad = points(0), points(2 - 4j)
    assert backward("abs", zero, grad.real).item() == 0
    assert backward("cardioid", zero, grad).item() == 1 - 2j
    for value in (-0.5, 0.0, 0.5):
        b = parameter_of("modrelu", value, 1)
        assert forward("modrelu", zero, b).item() == 0
        assert backward("modrelu", zero, grad, b).item() == 0


def test_modrelu_with_a_positive_bias_beside_zero():
    z, b = points(3e-30 + 4e-30j, 1e-42, -1e-42j), parameter_of("modrelu", 0.5, 1)
    assert_each_close(forward("modrelu", z, b), wide(points(0.3 + 0.4j, 0.5, -0.5j)), 8)
    # Along the radius the derivative is 1, although b / r overflows.
    assert torch.equal(backward("modrelu", z[1:], points(1, 1j), b), points(1, 1j))


@pytest.mark.parametrize("shape", [(1, 1), (129, 17), (700, 35), (3, 300, 5)], ids=str)
@pytest.mark.parametrize("name", ["modrelu", "abs2"])
def test_sums_over_rows(name, shape):
    *groups, m, n = shape
    z = normal(m, *groups, n).movedim(0, -2)
    grad = normal(*groups, n, m, real=name == "abs2").mT
    b = -0.1 * normal(*groups, 2 * n, real=True)[..., ::2].abs() if name == "modrelu" else None
    dbias, db = blank(*groups, n), None if b is None else blank(*groups, n, real=True)
    dz = backward(name, z, grad, b, dbias, db)
    want = truth(name, z, b, grad)
    assert_near(dz, want[0], 1e-6)
    assert_near(dbias, want[0].sum(-2), 2e-6)
    if b is not None:
        assert_near(db, want[1], 2e-6)


def alone(name, z, grad=None):
    """The value of an activation with no coefficients; or with `grad`, the gradient of z."""
    out = blank(*z.shape)
    if grad is None:
        gpu.activate(z, None, None, out, None, name, [])
    else:
        gpu.activation_backward(grad.expand_as(z), z, None, out, None, None, name, [])
    return out


def test_log_cosh_neither_overflows_nor_cancels():
    zeros = 1j * torch.pi * (torch.arange(20, device=DEVICE)[:, None] + 0.5)
    z = torch.cat([whole_range(), normal(2000, 1), 4 * normal(500, 1), zeros])
    v = wide(z)
    folded = torch.where(v.real < 0, -v, v)
    far = folded.real + torch.log(torch.exp(1j * folded.imag) / 2)
    want = torch.where(folded.real > 50, far, torch.log(torch.cosh(v)))
    want = torch.where(v.abs() < 1e-2, v**2 / 2 - v**4 / 12 + v**6 / 45, want)
    assert_each_close(alone("log_cosh", z), want, 8)
    grad = points(0.5 - 0.25j)
    assert_each_close(alone("log_cosh", z, grad), wide(grad) * torch.tanh(v).conj(), 8)


def test_sin_up_to_where_it_overflows():
    z = torch.cat([whole_range(), normal(500, 1), points(1 + 89.3j, 1e-10 - 89.3j)])
    grad, ulps = points(0.5 - 0.25j), 8 + wide(z).imag.abs()  # exp magnifies rounding on a GPU
    assert_each_close(alone("sin", z), torch.sin(wide(z)), ulps)
    held = z.imag.abs()[:, 0] < 90
    want = wide(grad) * torch.cos(wide(z)).conj()
    assert_each_close(alone("sin", z, grad)[held], want[held], ulps[held.cpu()])
    assert alone("sin", points(1000j)).item() == complex(0, torch.inf)
